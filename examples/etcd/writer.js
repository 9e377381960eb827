// Writes to its own host's member, through etcd's JSON gateway.
import { keepWriting } from '../lost-writes/keep-writing.js';

await keepWriting(async (value, signal) => {
  const body = JSON.stringify({ key: btoa(value), value: btoa('written') });
  const response = await fetch('http://127.0.0.1:2379/v3/kv/put', { method: 'POST', body, signal });
  return 'header' in (await response.json()) && response.ok;
});
