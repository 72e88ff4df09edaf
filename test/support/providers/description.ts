import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import addFormats from 'ajv-formats';
import { parse } from 'yaml';

export interface Exchange {
  method: string;
  /** With the API's base path, without the query. */
  path: string;
  query: URLSearchParams;
  body: unknown;
  status: number;
  reply: unknown;
}

/** Ajv refuses OpenAPI's `nullable` on a schema that names no type. */
function withPlainNull(_key: unknown, schema) {
  if (schema?.nullable !== true || schema.type) return schema;
  return { anyOf: [{ type: 'null' }, { ...schema, nullable: undefined }] };
}

/** Checks exchanges against the OpenAPI files in the folder that `variable` names; undefined if it names none. */
export function loadDescription(variable: string, files: string[], errorSchema?: string) {
  const folder = process.env[variable];
  return folder ? describedIn(folder, files, errorSchema) : undefined;
}

/** `errorSchema` names the body of every error. */
export function describedIn(folder: string, files: string[], errorSchema = 'Error') {
  const ajv = new Ajv({ strict: false, allErrors: true, logger: false });
  addFormats.default(ajv);
  const paths = files.flatMap((file) => {
    const document = parse(readFileSync(join(folder, file), 'utf8'), withPlainNull);
    ajv.addSchema(document, file, undefined, false);
    const base = new URL(document.servers[0].url).pathname.replace(/\/$/, '');
    return Object.keys(document.paths).map((template) => ({
      file,
      document,
      template,
      pattern: new RegExp(`^${base}${template.replace(/\{\w+\}/g, '[^/]+')}$`),
    }));
  });

  function faultsOf(what: string, reference: string, value: unknown): string[] {
    const validate = ajv.getSchema(reference)!;
    // A pending reservation fits two branches of a `oneOf` in Equinix Metal's description.
    if (validate(value) || validate.errors!.at(-1)!.params.passingSchemas) return [];
    return [`${what}: ${ajv.errorsText(validate.errors)}`];
  }

  return ({ method, path, query, body, status, reply }: Exchange): string[] => {
    const found = paths.find(({ pattern }) => pattern.test(path));
    const operation = found?.document.paths[found.template][method.toLowerCase()];
    if (!found || !operation) return [`${method} ${path} is not described`];
    const { file, document, template } = found;
    const at = `${file}#/paths/${encodeURIComponent(template.replaceAll('/', '~1'))}/${method.toLowerCase()}`;
    const json = 'content/application~1json/schema';

    const parameters = (operation.parameters ?? []).map(
      ({ name, $ref }: { name?: string; $ref: string }) =>
        name ?? document.components.parameters[$ref.split('/').at(-1)!].name,
    );
    const faults = [...query.keys()]
      .filter((key) => !parameters.includes(key))
      .map((key) => `unknown parameter ${key}`);
    if (operation.requestBody) faults.push(...faultsOf('request', `${at}/requestBody/${json}`, body));
    else if (body !== undefined) faults.push('the request has a body');

    // The descriptions leave out many error statuses, so only the body of an error is checked.
    if (status >= 400) faults.push(...faultsOf('reply', `${file}#/components/schemas/${errorSchema}`, reply));
    else if (!operation.responses[status]) faults.push(`unknown status ${status}`);
    else if (operation.responses[status].content) {
      faults.push(...faultsOf('reply', `${at}/responses/${status}/${json}`, reply));
    }
    return faults.map((fault) => `${method} ${path}: ${fault}`);
  };
}
