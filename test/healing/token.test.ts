import { chmodSync, readdirSync, statSync } from 'node:fs';
import t from 'tap';
import { existingToken, isAuthorized, openToken, tokenFrom } from '../../src/healing/token.ts';
import { freshState } from '../helpers/gremlins.ts';
import { enterLab } from '../helpers/lab.ts';

enterLab();

t.test('a listener makes one private token, and a client makes none', async (t) => {
  const state = freshState();
  t.equal(existingToken(), undefined);
  const token = openToken();
  t.match(token, { value: /^[0-9a-f]{64}$/, source: `${state}/token` });
  t.equal(statSync(token.source).mode & 0o777, 0o600);
  t.same([openToken(), existingToken()], [token, token]);
  t.same(
    readdirSync(state).filter((name) => name.startsWith('token')),
    ['token'],
  );
  chmodSync(token.source, 0o644);
  t.throws(openToken, /others can read the token.*chmod 600/);
});

t.test('GREMLINS_TOKEN comes first, as a file or a shell leaves it', async (t) => {
  process.env.GREMLINS_TOKEN = '\uFEFFsesame\r\n';
  t.same(openToken(), { value: 'sesame', source: 'GREMLINS_TOKEN' });
  t.throws(() => tokenFrom('open sesame', 'here'), { message: /^here: expected a token(?!.*sesame)/ });
  t.throws(() => tokenFrom('\n', 'here'), /expected a token/);
});

t.test('only the whole token, as a bearer, is let in', async (t) => {
  const token = tokenFrom('sesame', 'test');
  for (const header of ['Bearer sesame', 'bearer  sesame']) t.ok(isAuthorized(header, token), header);
  for (const header of [
    undefined,
    '',
    'Bearer ',
    'sesame',
    'Bearer sesam',
    'Bearer sesame2',
    'Bearer SESAME',
    'Basic sesame',
    ['Bearer sesame'],
  ])
    t.notOk(isAuthorized(header, token), `${header}`);
});
