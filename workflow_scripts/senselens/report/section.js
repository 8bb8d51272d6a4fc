// What all pages' scripts share. Users' text enters a page only as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const range = (count) => [...Array(count).keys()];
const distinct = (values) => [...new Set(values)];

// Returns a new element. `tag` may carry classes, as in element("span.tag.right", "right").
function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

// Returns the options of a menu whose texts are its values.
const same = (values) => values.map((value) => [value, value]);

// Gives a menu new options, each a value and its text. It shows `wanted` if that is among them.
function fill(select, options, wanted = select.value) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => String(value) === String(wanted))) select.value = wanted;
}

// Returns what the address holds: a place on the page, and the menus' values, as in #questions?show=wrong&task=piqa.
function address() {
  const [, place, menus] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return { place, menus: new URLSearchParams(menus) };
}

// Returns false after reloading and after Back, when the browser itself returns to where the reader was.
const isNewVisit = () => performance.getEntriesByType("navigation")[0]?.type === "navigate";

// Keeps a form in the address, so that reloading, Back, Forward and a copied link all show the same.
// `show` gets the wanted value of each field, sets the fields, and draws.
function keepInAddress(form, place, show) {
  const names = [...form.elements].map((field) => field.name);
  const valuesInForm = () => Object.fromEntries([...form.elements].map((field) => [field.name, field.value]));
  let shownValues; // as JSON. A change of another part of the address must not draw this form's part anew.
  let fieldBeingTyped;
  function showAddress() {
    const wanted = Object.fromEntries(names.map((name) => [name, address().menus.get(name) ?? ""]));
    if (JSON.stringify(wanted) !== shownValues) show(wanted);
    shownValues = JSON.stringify(wanted);
  }
  form.addEventListener("input", ({ target }) => {
    show(valuesInForm());
    shownValues = JSON.stringify(valuesInForm());
    const { menus } = address();
    for (const { name, value } of form.elements) value ? menus.set(name, value) : menus.delete(name);
    try {
      history[fieldBeingTyped === target ? "replaceState" : "pushState"](null, "", `#${place}?${menus}`);
    } catch {} // a sandboxed frame has no address to change
    fieldBeingTyped = target.type === "search" && target; // Back undoes a whole search, and not one letter
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("popstate", () => {
    fieldBeingTyped = false;
    showAddress();
  });
  showAddress();
}

// Returns the bytes that `packed` in section.py has compressed and encoded.
async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const unpackJson = async (id) => JSON.parse(new TextDecoder().decode(await unpack(JSON.parse(byId(id).textContent))));
