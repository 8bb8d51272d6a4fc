// What all pages' scripts share. Users' text enters a page only as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const range = (count) => [...Array(count).keys()];
const distinct = (values) => [...new Set(values)];

function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

// Gives a menu new options, each a value and its text. It shows `wanted` if that is among them.
function fill(select, options, wanted = select.value) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => String(value) === String(wanted))) select.value = wanted;
}

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}
