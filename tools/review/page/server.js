// Requests to the review's server. An answer is a JSON head followed by binary columns.

const ARRAYS = {float32: Float32Array, int32: Int32Array, uint8: Uint8Array};
const roundedUp = (bytes) => Math.ceil(bytes / 8) * 8;

export async function ask(request, query = {}, body = "") {
  const headers = {"X-Token": location.hash.slice(1)};
  const url = `${request}?${new URLSearchParams(query)}`;
  const response = await fetch(url, {method: "POST", headers, body}).catch(() => {
    throw new Error("yieldstream review is no longer running. Start it again: every edit listed here is kept.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  const buffer = await response.arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const {columns, ...answer} = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let offset = roundedUp(4 + length);
  for (const [name, type, size] of columns) {
    answer[name] = new ARRAYS[type](buffer, offset, size);
    offset += roundedUp(answer[name].byteLength);
  }
  return answer;
}
