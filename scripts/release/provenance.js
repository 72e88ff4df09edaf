// Prints what an image was built from, and where, as a SLSA provenance statement.
import { hostname } from 'node:os';

const [image, digest, tag, commit, baseImage, repository] = process.argv.slice(2);
const { GITHUB_SERVER_URL, GITHUB_WORKFLOW_REF, GITHUB_RUN_ID } = process.env;
const source = repository || `file://${hostname()}`;

const statement = {
  _type: 'https://in-toto.io/Statement/v1',
  subject: [{ name: image, digest: { sha256: digest.replace('sha256:', '') } }],
  predicateType: 'https://slsa.dev/provenance/v1',
  predicate: {
    buildDefinition: {
      buildType: `${source}/blob/${commit}/scripts/release/image.sh`,
      externalParameters: { tag, baseImage },
      resolvedDependencies: [{ uri: `git+${source}@refs/tags/${tag}`, digest: { gitCommit: commit } }],
    },
    runDetails: {
      builder: { id: GITHUB_WORKFLOW_REF ? `${GITHUB_SERVER_URL}/${GITHUB_WORKFLOW_REF}` : source },
      metadata: { invocationId: GITHUB_RUN_ID && `${source}/actions/runs/${GITHUB_RUN_ID}` },
    },
  },
};
console.log(JSON.stringify(statement, null, 2));
