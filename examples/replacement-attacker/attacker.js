// The attacker stage in JavaScript, written using only the .proto files. It implements token_drop.
import { createHash } from 'node:crypto'
import { rmSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import grpc from '@grpc/grpc-js'
import { loadSync } from '@grpc/proto-loader'
import { asyncBufferFromFile, parquetReadObjects, parquetMetadataAsync } from 'hyparquet'
import { compressors } from 'hyparquet-compressors'
import { parquetWriteFile } from 'hyparquet-writer'

const protoFiles = ['stage_service', 'stages'].map(name => `watershed/contracts/v1/${name}.proto`)
const includeDirs = [fileURLToPath(new URL('../../proto', import.meta.url))]
const definitions = loadSync(protoFiles, { includeDirs, longs: String, defaults: true })

// A failure that a retry of the task would repeat.
class InvalidArgumentError extends Error {}

// Returns the definition of the protobuf message or service `name`.
function getDefinition(name) {
  return definitions[`watershed.contracts.v1.${name}`]
}

// Returns `text` without the fraction `rate` of its words. The words with the smallest hashes are dropped,
// so the result depends only on `text` and `seed`. At least one word remains.
function dropWords(text, rate, seed) {
  const words = text.match(/\S+\s*/g) ?? []
  const hashes = words.map((_, index) => createHash('sha256').update(`${seed} ${index}`).digest('hex'))
  const dropCount = Math.min(Math.round(rate * words.length), words.length - 1)
  const droppedHashes = new Set(hashes.toSorted().slice(0, dropCount))
  const remainingWords = words.filter((_, index) => !droppedHashes.has(hashes[index]))
  return remainingWords.join('').trimEnd()
}

// Attacks `texts.parquet` in the directory `inputs`, writes it to `outputs`, and returns the task's summary.
async function runAttack({ params, inputs, outputs }) {
  const { name, paramsJson, seed } = getDefinition('AttackParams').deserialize(params.value)
  if (name !== 'token_drop') {
    throw new InvalidArgumentError(`Only token_drop is served, not ${name}.`)
  }
  const { rate } = JSON.parse(paramsJson)
  const file = await asyncBufferFromFile(`${inputs}/texts.parquet`)
  const rows = await parquetReadObjects({ file, compressors })
  for (const row of rows) {
    row.text = dropWords(row.text, rate, `${seed} ${row.id}`)
  }

  const metadata = await parquetMetadataAsync(file)
  const columns = metadata.schema.slice(1) // The first element is the root of the schema.
  await parquetWriteFile({
    filename: `${outputs}/texts.parquet`,
    columnData: columns.map(column => ({
      name: column.name,
      data: rows.map(row => row[column.name]),
      type: column.type === 'BOOLEAN' ? 'BOOLEAN' : 'STRING',
    })),
    kvMetadata: [{ key: 'watershed.format_version', value: '1' }],
  })
  return { counts: { texts: rows.length } }
}

function handleDescribe(_, callback) {
  callback(null, { stage: 'attacker' })
}

async function handleRun(call) {
  try {
    const summary = await runAttack(call.request)
    call.write({ summary })
    call.end()
  } catch (error) {
    const code = error instanceof InvalidArgumentError ? grpc.status.INVALID_ARGUMENT : grpc.status.INTERNAL
    call.emit('error', { code, details: error.message })
  }
}

const server = new grpc.Server()
server.addService(getDefinition('StageService'), { Describe: handleDescribe, Run: handleRun })
const address = process.env.WATERSHED_LISTEN
rmSync(address.replace('unix:', ''), { force: true }) // A killed server does not delete its socket file.
server.bindAsync(address, grpc.ServerCredentials.createInsecure(), error => {
  if (error) throw error
})
process.on('SIGTERM', () => server.tryShutdown(() => process.exit()))
