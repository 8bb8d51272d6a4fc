// The page's address holds the view, as in #task=piqa&model=gpt2&layer=5&head=1, and all is drawn from that.
const data = JSON.parse(byId("data").textContent);
const scoresByModel = new Map(data.scores);
const MENUS = ["task", "model", "other", "item", "layer", "head", "sort"];
const [MORE, LESS] = [[8, 64, 129], [166, 54, 3]];
const THUMBNAIL_PIXELS = 74;
const TARGETS = 5;
const TICKS = 24;

let view = {}; // the value of each menu, and the pinned token's position
let panels = []; // the model; then the other model and the difference, if there is one
let query; // the position, in the first panel, of the token that looks
let shownItems = [];
let requests = 0;

const shadeOf = (level) => Math.sqrt(Math.abs(level) / data.levels); // so that small weights show
const inkOf = (level) => (level < 0 ? LESS : MORE);
const part = (panel, name) => panel.node.querySelector(`.${name}`);

// A panel has its tokens, `map(layer, head)` as [query, key], and `place`, which gives its own position
// for one of the first panel.
async function modelPanel(item, place = (position) => position) {
  const levels = await unpack(item.packed);
  const cells = item.tokens.length ** 2;
  const map = (layer, head) => levels.subarray((layer * item.heads + head) * cells).subarray(0, cells);
  return { ...item, map, place };
}

// Returns the most tokens that two texts share in order, as pairs of positions.
function sharedTokens(first, second) {
  const longest = range(first.length + 1).map(() => new Uint16Array(second.length + 1));
  for (let a = first.length - 1; a >= 0; a--) {
    for (let b = second.length - 1; b >= 0; b--) {
      longest[a][b] = first[a] === second[b] ? longest[a + 1][b + 1] + 1 : Math.max(longest[a + 1][b], longest[a][b + 1]);
    }
  }
  const pairs = [];
  for (let a = 0, b = 0; a < first.length && b < second.length; ) {
    if (first[a] === second[b]) pairs.push([a++, b++]);
    else if (longest[a + 1][b] >= longest[a][b + 1]) a++;
    else b++;
  }
  return pairs;
}

// Returns the second model's panel, and that of the difference on the tokens that both models share.
async function comparedPanels(first, item) {
  const pairs = sharedTokens(first.tokens, item.tokens);
  const second = await modelPanel(item, (position) => pairs.find(([a]) => a === position)?.[1]);
  const isWhole = pairs.length === Math.max(first.tokens.length, second.tokens.length);
  const difference = {
    name: "Difference",
    note:
      `Blue is more attention in ${first.name}, and orange is more in ${second.name}.` +
      (isWhole ? "" : ` The models read different tokens, so this shows the ${pairs.length} that they share.`),
    tokens: pairs.map(([a]) => first.tokens[a]),
    place: (position) => pairs.findIndex(([a]) => a === position),
    map(layer, head) {
      const [one, two] = [first, second].map((panel) => panel.map(layer, head));
      const cell = ([a, b], [c, d]) => one[a * first.tokens.length + c] - two[b * second.tokens.length + d];
      return pairs.flatMap((row) => pairs.map((key) => cell(row, key)));
    },
  };
  return pairs.length ? [second, difference] : [second];
}

// Draws a map. Where tokens share a pixel it shows their largest weight, so that a thin stripe stays visible.
function paint(canvas, map, pixels) {
  const count = Math.sqrt(map.length);
  const side = Math.min(count, pixels);
  const image = new ImageData(side, side);
  const bin = (position) => Math.floor((position * side) / count);
  map.forEach((level, cell) => {
    const at = 4 * (bin(Math.floor(cell / count)) * side + bin(cell % count));
    const alpha = level && 255 * shadeOf(level);
    if (alpha > image.data[at + 3]) image.data.set([...inkOf(level), alpha], at);
  });
  canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// Shows where the chosen token looks, in one panel.
function showRow(panel) {
  const count = panel.tokens.length;
  const position = panel.place(query) ?? -1;
  const row = range(count).map((key) => panel.shown[position * count + key] ?? 0);
  const weight = (key) => (row[key] / data.levels).toFixed(2);
  const named = (key) => [element("bdi", panel.tokens[key]), ` (position ${key})`];
  [...part(panel, "tokens").children].forEach((button, key) => {
    button.style.background = `rgb(${inkOf(row[key]).join(" ")} / ${shadeOf(row[key])})`;
    button.style.color = shadeOf(row[key]) > 0.62 ? "#fff" : "";
    button.tabIndex = key === Math.max(0, position) ? 0 : -1;
    button.setAttribute("aria-current", key === position);
  });
  const targets = range(count).filter((key) => Number(weight(key)));
  targets.sort((a, b) => Math.abs(row[b]) - Math.abs(row[a]));
  const verbs = panel.note ? [" differs most at", " differs nowhere by 0.01"] : [" looks most at", " gives no token 0.01"];
  const title = () => [...named(position), view.token ? ", pinned," : "", verbs[targets.length ? 0 : 1]];
  part(panel, "query").replaceChildren(...(position < 0 ? ["This token is not in both texts."] : title()));
  const line = (key) => element("li", element("b", weight(key)), ...named(key));
  part(panel, "targets").replaceChildren(...targets.slice(0, TARGETS).map(line));
  Object.assign(part(panel, "row").style, { top: `${(100 * position) / count}%`, height: `${100 / count}%` });
  part(panel, "row").hidden = position < 0;
}

function showQuery(position) {
  query = position;
  panels.forEach(showRow);
}

function showHead() {
  const [layer, head] = [Number(view.layer), Number(view.head)];
  byId("head-name").textContent = `Layer ${layer}, head ${head}`;
  for (const panel of panels) {
    const scores = scoresByModel.get(panel.model);
    const worded = ([name, values]) => `${name.replace("_", " ")} ${values[layer * panel.heads + head].toFixed(2)}`;
    part(panel, "scores").textContent =
      panel.note ?? (scores ? `Head scores: ${Object.entries(scores).map(worded).join(", ")}` : "This model has no head scores.");
    panel.shown = panel.map(layer, head);
    paint(part(panel, "map"), panel.shown, Math.max(THUMBNAIL_PIXELS, part(panel, "map").clientWidth));
  }
  for (const button of byId("heads").children) {
    const isShown = button.value === `${layer}.${head}`;
    button.setAttribute("aria-pressed", isShown);
    button.tabIndex = isShown ? 0 : -1;
  }
  showQuery(view.token ? Number(view.token) : query);
}

// Returns each head to list, as its layer, its number in the layer, and its score if the list is sorted.
function listedHeads(item, sort) {
  const scores = scoresByModel.get(item.model)?.[sort];
  if (!scores) return range(item.heads).map((head) => [Number(view.layer), head]);
  return scores.map((score, at) => [Math.floor(at / item.heads), at % item.heads, score]).sort((a, b) => b[2] - a[2]);
}

function listHeads() {
  const buttons = listedHeads(panels[0], view.sort).map(([layer, head, score]) => {
    const thumbnail = paint(element("canvas"), panels[0].map(layer, head), THUMBNAIL_PIXELS);
    const button = element("button", thumbnail, element("span", `${layer}.${head}`));
    if (score !== undefined) button.append(element("small", score.toFixed(2)));
    return Object.assign(button, { value: `${layer}.${head}`, onclick: () => go({ layer, head }) });
  });
  byId("heads").replaceChildren(...buttons);
}

// Returns a panel's element, with its tokens, its axes and their handlers.
function buildPanel(panel) {
  panel.node = byId("panel").content.firstElementChild.cloneNode(true);
  const count = panel.tokens.length;
  const inFirst = (position) => range(panels[0].tokens.length).find((at) => panel.place(at) === position);
  // Not mouseenter: that also fires under a resting pointer when the page scrolls, and undoes a tap or a key.
  const point = (position) => {
    if (!view.token && inFirst(position) !== undefined) showQuery(inFirst(position));
  };
  const pin = (position) =>
    go({ token: view.token === String(inFirst(position)) ? "" : (inFirst(position) ?? "") }, "replaceState");
  const buttons = panel.tokens.map((token, position) => {
    const button = element("button", token);
    button.classList.toggle("choice", panel.choice?.[0] <= position && position < panel.choice[1]);
    button.onmousemove = button.onfocus = () => point(position);
    button.onclick = () => pin(position);
    button.onkeydown = (event) => {
      const next = { ArrowLeft: position - 1, ArrowRight: position + 1, Home: 0, End: count - 1 }[event.key];
      if (!buttons[next]) return;
      event.preventDefault();
      buttons[next].focus();
      if (view.token) pin(next);
    };
    return button;
  });
  part(panel, "tokens").append(...buttons);
  part(panel, "name").textContent = panel.name;
  part(panel, "scale").append(...(panel.note ? ["-1 ", element("i.signed")] : ["0 ", element("i")]), " 1");
  for (const axis of panel.node.querySelectorAll(".ticks")) {
    for (const position of range(count).filter((at) => at % Math.ceil(count / TICKS) === 0)) {
      axis.append(element("span", panel.tokens[position]));
      axis.lastChild.style.setProperty("--at", `${(100 * (position + 0.5)) / count}%`);
    }
  }
  const rowAt = (event) => Math.floor((event.offsetY / event.target.clientHeight) * count);
  part(panel, "map").onmousemove = (event) => point(rowAt(event));
  part(panel, "map").onclick = (event) => pin(rowAt(event));
  return panel.node;
}

// Sets the menus to the nearest view that exists, and says what had to change. Returns the items to show.
function resolve(wanted) {
  const notices = [];
  const choose = (key, options, fallback, missing) => {
    const isThere = options.some(([value]) => String(value) === wanted[key]);
    fill(byId(key), options, isThere ? wanted[key] : fallback);
    if (wanted[key] && !isThere) notices.push(`${missing}, so this shows ${byId(key).selectedOptions[0].text}.`);
    return (view[key] = byId(key).value);
  };
  const names = (items) => [...new Map(items.map((item) => [item.model, item.name]))];
  const nameOf = (model) => data.items.find((item) => item.model === model)?.name ?? model;
  const task = choose("task", same(distinct(data.items.map((item) => item.task))), "", `There are no maps for ${wanted.task}`);
  const ofTask = data.items.filter((item) => item.task === task);
  const model = choose("model", names(ofTask), "", `${nameOf(wanted.model)} has no maps for ${task}`);
  const ofModel = ofTask.filter((item) => item.model === model);
  const label = choose("item", same(ofModel.map((item) => item.label)), "", `${wanted.item} is not among the items`);
  const others = ofTask.filter((item) => item.model !== model && item.label === label);
  const reason = wanted.other === model ? "is the first model now" : "has no map of this item";
  const other = choose("other", [["", "no other model"], ...names(others)], "", `${nameOf(wanted.other)} ${reason}`);
  const items = [ofModel.find((item) => item.label === label), ...others.filter((item) => item.model === other)];
  const [layers, heads] = ["layers", "heads"].map((key) => Math.min(...items.map((item) => item[key])));
  choose("layer", same(range(layers)), Math.floor(layers / 2), `There is no layer ${wanted.layer}`);
  choose("head", same(range(heads)), 0, `There is no head ${wanted.head}`);
  byId("other").parentElement.hidden = !others.length;
  byId("sort").disabled = !scoresByModel.has(model);
  view.sort = byId("sort").value = Object.hasOwn(scoresByModel.get(model) ?? {}, wanted.sort) ? wanted.sort : "";
  view.token = range(items[0].tokens.length).map(String).includes(wanted.token) ? wanted.token : "";
  say(notices.join(" "));
  return items;
}

function say(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

// Draws a view. `step` is "pushState" for a view that Back returns from, and otherwise "replaceState".
async function show(wanted, step = "replaceState") {
  const [before, request] = [{ ...view }, ++requests];
  const items = resolve(wanted);
  const hash = `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
  try {
    if (hash !== location.hash) history[step](null, "", hash);
  } catch {} // a sandboxed frame has no address to change
  const isNew = range(2).some((at) => items[at] !== shownItems[at]);
  if (isNew) {
    byId("view").setAttribute("aria-busy", true);
    const first = await modelPanel(items[0]);
    const loaded = [first, ...(items[1] ? await comparedPanels(first, items[1]) : [])];
    if (request !== requests) return; // another view was chosen meanwhile
    if (String(panels[0]?.tokens) !== String(first.tokens)) query = first.tokens.length - 1;
    [panels, shownItems] = [loaded, items];
    byId("panels").replaceChildren(...panels.map(buildPanel));
  }
  if (isNew || before.sort !== view.sort || (!view.sort && before.layer !== view.layer)) listHeads();
  showHead();
  byId("view").setAttribute("aria-busy", false);
}

function go(changes, step = "pushState") {
  const wanted = Object.entries({ ...view, ...changes }).map(([key, value]) => [key, String(value)]);
  return show(Object.fromEntries(wanted), step);
}

function showAddress() {
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  show(wanted).catch((error) => say(`The maps could not be drawn (${error}). Use a browser from 2023 or later.`));
}

for (const key of MENUS) {
  byId(key).onchange = ({ target: { value } }) => {
    const [layer, head] = key === "sort" && value ? listedHeads(panels[0], value)[0] : [view.layer, view.head];
    const unpinned = ["task", "model", "item"].includes(key) && { token: "" };
    go({ layer, head, ...unpinned, ...(key === "task" && { item: "" }), [key]: value });
  };
}
byId("heads").onkeydown = async (event) => {
  const [down, right] = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key] ?? [];
  if (down === undefined) return;
  event.preventDefault();
  const pressed = () => byId("heads").querySelector("[aria-pressed=true]");
  const neighbour = right < 0 ? pressed().previousSibling : pressed().nextSibling;
  const [layer, head] = down ? [Number(view.layer) + down, view.head] : (neighbour ?? pressed()).value.split(".");
  if (byId("layer").options[layer]) await go({ layer, head });
  pressed().focus();
};
window.onpopstate = showAddress;
showAddress();
