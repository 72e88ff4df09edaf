// Parses the events of a watch on Services and does nothing with them: the least that a controller in Node spends.
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { parse } from 'yaml';

const { clusters, users } = parse(readFileSync(process.argv[2], 'utf8'));
const { server, 'certificate-authority': caFile } = clusters[0].cluster;
const options = { ca: readFileSync(caFile), headers: { authorization: `Bearer ${users[0].user.token}` } };

get(`${server}/api/v1/services?watch=true`, options, (response) => {
  console.log(`HTTP ${response.statusCode}`);
  createInterface({ input: response }).on('line', (line) => JSON.parse(line));
});
