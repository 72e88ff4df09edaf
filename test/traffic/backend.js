// Stands for the Pods of a node: node backend.js NODE FIRST_PORT COUNT. Each port answers with the node's name and itself.
import { createServer } from 'node:http';

const [node, first, count] = process.argv.slice(2);
for (let port = Number(first); port < Number(first) + Number(count); port++) {
  createServer((_, response) => response.end(`${node}:${port}`)).listen(port);
}
