// Reads what packing.py wrote.

const ARRAY_TYPES = { int16: Int16Array, float32: Float32Array, float64: Float64Array };

async function inflate(name) {
  const text = atob(document.getElementById(`packed-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

function nested(flat, [count, ...rest]) {
  if (!rest.length) return flat;
  const size = flat.length / count;
  return Array.from({ length: count }, (_, at) => nested(flat.subarray(at * size, (at + 1) * size), rest));
}

async function unpack() {
  const [outline, arrays] = await Promise.all([inflate("outline"), inflate("arrays")]);
  return JSON.parse(new TextDecoder().decode(outline), (_, value) => {
    if (!value?.packed) return value;
    const length = value.shape.reduce((product, count) => product * count, 1);
    return nested(new ARRAY_TYPES[value.packed](arrays, value.start, length), value.shape);
  });
}

const { palette, answers, descent } = await unpack();
