// Users' text enters the page only as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const scoresByModel = new Map(data.scores);
const [task, model, label, layer, head, sort] = ["task", "model", "item", "layer", "head", "sort"].map(byId);
const INK = [8, 64, 129];
const THUMBNAIL_PIXELS = 74;
const TARGETS = 5;

let item; // the item on show
let levels; // its weights as bytes: [layer, head, query, key]
let query; // the token that looks
let requests = 0;

const range = (count) => [...Array(count).keys()];
const distinct = (items, key) => [...new Set(items.map((each) => each[key]))];
const shadeOf = (level) => Math.sqrt(level / data.levels); // so that small weights show
const headNumber = () => Number(layer.value) * item.heads + Number(head.value);
const place = (number) => [Math.floor(number / item.heads), number % item.heads];

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Gives a menu new options. It keeps its value if that is among them, so that models can be compared.
function fill(select, values, fallback = values[0]) {
  const before = select.value;
  select.replaceChildren(...values.map((value) => new Option(value, value)));
  select.value = values.map(String).includes(before) ? before : fallback;
}

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function mapOf(number) {
  const cells = item.tokens.length ** 2;
  return levels.subarray(number * cells, (number + 1) * cells);
}

// Where tokens share a pixel it shows their highest weight, so that a thin stripe stays visible.
function paint(canvas, number, pixels) {
  const count = item.tokens.length;
  const side = Math.min(count, pixels);
  const image = new ImageData(side, side);
  const bins = range(count).map((at) => Math.floor((at * side) / count));
  const map = mapOf(number);
  for (let at = 0; at < image.data.length; at += 4) image.data.set(INK, at);
  for (let row = 0; row < count; row++) {
    for (let key = 0; key < count; key++) {
      const alpha = 4 * (bins[row] * side + bins[key]) + 3;
      image.data[alpha] = Math.max(image.data[alpha], 255 * shadeOf(map[row * count + key]));
    }
  }
  canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function showQuery(position) {
  const count = item.tokens.length;
  query = Math.max(0, Math.min(count - 1, position));
  const row = mapOf(headNumber()).subarray(query * count, (query + 1) * count);
  const weight = (key) => (row[key] / data.levels).toFixed(2);
  const named = (key) => [element("bdi", item.tokens[key]), ` (position ${key})`];
  [...byId("tokens").children].forEach((button, key) => {
    const shade = shadeOf(row[key]);
    button.style.background = `rgb(${INK.join(" ")} / ${shade})`;
    button.style.color = shade > 0.62 ? "#fff" : "";
    button.tabIndex = key === query ? 0 : -1;
    button.setAttribute("aria-current", key === query);
  });
  const targets = range(count).filter((key) => weight(key) > 0).sort((a, b) => row[b] - row[a]);
  const line = (key) => element("li", element("b", weight(key)), ...named(key));
  byId("query").replaceChildren(...named(query), targets.length ? " looks most at" : " gives no token 0.01");
  byId("targets").replaceChildren(...targets.slice(0, TARGETS).map(line));
  Object.assign(byId("row").style, { top: `${(100 * query) / count}%`, height: `${100 / count}%` });
}

function showHead() {
  const number = headNumber();
  const scores = scoresByModel.get(item.model);
  const worded = ([name, values]) => `${name.replace("_", " ")} ${values[number].toFixed(2)}`;
  byId("head-name").textContent = `Layer ${layer.value}, head ${head.value}`;
  byId("scores").textContent = scores
    ? `Head scores: ${Object.entries(scores).map(worded).join(", ")}`
    : "This model has no head scores, so its heads cannot be sorted by type.";
  for (const button of byId("heads").children) {
    button.setAttribute("aria-pressed", Number(button.value) === number);
  }
  paint(byId("map"), number, Math.max(THUMBNAIL_PIXELS, byId("map").clientWidth));
  showQuery(query);
}

function chooseHead(number) {
  [layer.value, head.value] = place(number);
  showHead();
}

function listHeads() {
  const values = scoresByModel.get(item.model)?.[sort.value];
  const numbers = values
    ? range(values.length).sort((a, b) => values[b] - values[a])
    : range(item.heads).map((each) => Number(layer.value) * item.heads + each);
  const buttons = numbers.map((number) => {
    const thumbnail = paint(element("canvas"), number, THUMBNAIL_PIXELS);
    const button = element("button", thumbnail, element("span", place(number).join(".")));
    if (values) button.append(element("small", values[number].toFixed(2)));
    return Object.assign(button, { value: number, onclick: () => chooseHead(number) });
  });
  byId("heads").replaceChildren(...buttons);
  byId("heads").scrollLeft = 0;
  return numbers;
}

function listTokens() {
  const buttons = item.tokens.map((token, position) => {
    const button = element("button", token);
    button.classList.toggle("choice", item.choice[0] <= position && position < item.choice[1]);
    // Not mouseenter: that also fires under a resting pointer when the page scrolls, and undoes a tap or a key.
    button.onmousemove = button.onfocus = button.onclick = () => {
      if (position !== query) showQuery(position);
    };
    return button;
  });
  byId("tokens").replaceChildren(...buttons);
}

async function showItem() {
  fill(task, distinct(data.items, "task"));
  const ofTask = data.items.filter((each) => each.task === task.value);
  fill(model, distinct(ofTask, "model"));
  const ofModel = ofTask.filter((each) => each.model === model.value);
  fill(label, distinct(ofModel, "label"));
  const chosen = ofModel[label.selectedIndex];
  const request = ++requests;
  byId("view").setAttribute("aria-busy", true);
  byId("fault").hidden = true;
  try {
    const unpacked = await unpack(chosen.packed);
    if (request !== requests) return; // another item was chosen meanwhile
    if (JSON.stringify(item?.tokens) !== JSON.stringify(chosen.tokens)) query = chosen.tokens.length - 1;
    [item, levels] = [chosen, unpacked];
  } catch (error) {
    byId("fault").textContent = `The maps could not be unpacked (${error}). Use a browser from 2023 or later.`;
    byId("fault").hidden = false;
    return;
  }
  fill(layer, range(item.layers), Math.floor(item.layers / 2));
  fill(head, range(item.heads));
  sort.disabled = !scoresByModel.has(item.model);
  if (sort.disabled) sort.value = "";
  listTokens();
  listHeads();
  showHead();
  byId("view").setAttribute("aria-busy", false);
}

task.onchange = model.onchange = label.onchange = showItem;
head.onchange = showHead;
layer.onchange = () => {
  if (!sort.value) listHeads();
  showHead();
};
sort.onchange = () => {
  const [top] = listHeads();
  chooseHead(sort.value ? top : headNumber());
};
byId("tokens").onkeydown = (event) => {
  const next = { ArrowLeft: query - 1, ArrowRight: query + 1, Home: 0, End: Infinity }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  showQuery(next);
  byId("tokens").children[query].focus();
};
byId("map").onmousemove = (event) => {
  showQuery(Math.floor((event.offsetY / event.target.clientHeight) * item.tokens.length));
};
showItem();
