import { disruptionListener } from '../../../src/proxy/grpc/index.ts';
import { call, ORDER, shopClient, startShop } from '../../helpers/grpc.ts';

export default async function setUp(t) {
  const { port } = await startShop(t, { chaos: disruptionListener() });
  const client = shopClient(t, port);
  return {
    parameters: (duration) => ({ port, endpoints: [{ endpoint: ORDER, error: 'NOT_FOUND' }], duration }),
    isApplied: async () => (await call(client, ORDER)).status === 'NOT_FOUND',
    isRestored: async () => (await call(client, ORDER)).status === 'OK',
  };
}
