// Label raw texts with a classifier that to_onnx.py wrote, one label a line. No Python runs.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Tokenizer } from "@huggingface/tokenizers";
import { InferenceSession, Tensor } from "onnxruntime-web";

const options = { checkpoint: { type: "string" }, help: { type: "boolean" } };
const { values, positionals: texts } = parseArgs({ options, allowPositionals: true });
if (values.help || !values.checkpoint || !texts.length) {
  console.error("usage: node predict.mjs --checkpoint DIR TEXT...");
  process.exit(values.help ? 0 : 2);
}

const read = (name) => readFileSync(join(values.checkpoint, name));
const config = JSON.parse(read("tokenizer_config.json"));
const tokenizer = new Tokenizer(JSON.parse(read("tokenizer.json")), config);
const labels = JSON.parse(read("labels.json"));
const session = await InferenceSession.create(read("model.onnx"));

for (const text of texts) {
  // The library does not truncate, and a text with no words needs one cell of padding.
  const words = tokenizer.encode(text).ids.slice(0, config.model_max_length);
  const ids = words.length ? words : [tokenizer.token_to_id(config.pad_token)];
  const mask = ids.map((_, place) => place < words.length);
  const shape = [1, ids.length];
  const inputs = { ids: new Tensor("int64", ids, shape), mask: new Tensor("bool", mask, shape) };
  const [{ data: scores }] = Object.values(await session.run(inputs));
  console.log(labels[scores.indexOf(Math.max(...scores))]);
}
