const FIRST_PAGE = 5;
const NEXT_PAGE = 50;
const ROW = /\brow\s*(\d+)\b,?/; // a search for "row 8"
const { items, models } = await unpackJson("question-data");
const filters = byId("filters").elements;
const heading = (item) => [item.task, `row ${item.row}`, item.category].filter(Boolean).join(", ");
const searched = (item) => [`${item.task},`, item.category, item.prompt, ...item.options];
const texts = items.map((item) => searched(item).join("\n").toLowerCase());

const wasAsked = (model, at) => model.chosen[at] !== null;
const isRight = (model, at) => wasAsked(model, at) && model.chosen[at] === items[at].gold;
const isWrong = (model, at) => wasAsked(model, at) && items[at].gold !== null && !isRight(model, at);
const KINDS = {
  "": ["all questions", () => true],
  wrong: ["wrong answers", (at, model) => isWrong(model, at)],
  right: ["right answers", (at, model) => isRight(model, at)],
  fixed: ["fixed: right now, wrong in the other", (at, model, other) => isRight(model, at) && isWrong(other, at)],
  broken: ["broken: wrong now, right in the other", (at, model, other) => isWrong(model, at) && isRight(other, at)],
  reworded: ["changed by rewording", (at, model) => at in model.reworded],
  explained: ["with an explanation", (at) => Object.keys(items[at].pages).length],
};

let found = []; // the places of the items that pass the filters

const percent = (confidence) => (confidence === null ? "" : `: ${confidence}%`);
const showsText = (model, at) => at in model.written && (model.chosen[at] < 0 || model.confidence[at] === null);

function card(at, ...shown) {
  const item = items[at];
  const tags = (choice) => [
    ...(choice === item.gold ? [" ", element("span.tag.right", "right")] : []),
    ...shown
      .filter((model) => model.chosen[at] === choice)
      .flatMap((model) => [" ", element("span.tag.chosen", model.name + percent(model.confidence[at]))]),
  ];
  const hasOptions = item.options.some(Boolean); // A table of results may not give the right answer.
  const remark = (model) => {
    if (!wasAsked(model, at)) return `${model.name} was not asked this question.`;
    if (item.gold === null) return "";
    if (!hasOptions) return `${model.name} is ${model.chosen[at] === item.gold ? "right" : "wrong"}.`;
    return model.chosen[at] < 0 && !showsText(model, at) ? `${model.name} would write something else.` : "";
  };
  const reworded = (model) =>
    (model.reworded[at] ?? []).map(({ edit, prompt, before, after }) =>
      element(
        "div.reworded",
        element("small", `Reworded (${edit})`),
        element("p.item", prompt),
        element("p", `${model.name} then chooses “${after}”, and no longer “${before}”.`),
      ),
    );
  const pageLink = ([name, href]) => element("p", Object.assign(element("a", `Why did ${name} answer so?`), { href }));
  return element(
    "article",
    element("small", heading(item)),
    element("p.item", item.prompt),
    element("ul", ...(hasOptions ? item.options : []).map((option, choice) => element("li", option, ...tags(choice)))),
    ...shown
      .filter((model) => showsText(model, at))
      .map((model) => element("p.item", element("span.tag", `${model.name} wrote`), " ", model.written[at])),
    element("small", shown.map(remark).filter(Boolean).join(" ")),
    ...shown.flatMap(reworded),
    ...Object.entries(item.pages).map(pageLink),
    ...Object.entries(item.flags).map(([flag, [, evidence]]) =>
      element("p.evidence", element("span.tag", flag), " ", element("small", evidence)),
    ),
  );
}

const named = (menu) => models.find((model) => model.name === menu.value);

// Returns the first of the new cards.
function showMore(count) {
  const shown = distinct([filters.model, filters.other].map(named)).filter(Boolean);
  const start = byId("items").children.length;
  byId("items").append(...found.slice(start, start + count).map((at) => card(at, ...shown)));
  byId("more").hidden = start + count >= found.length;
  return byId("items").children[start];
}

const names = same(models.map((model) => model.name));
const tasks = distinct(items.map((item) => item.task));
const flags = distinct(items.flatMap((item) => Object.keys(item.flags))).sort();
const offered = {
  fixed: models.length > 1,
  broken: models.length > 1,
  reworded: models.some((model) => Object.keys(model.reworded).length),
  explained: items.some((item) => Object.keys(item.pages).length),
};
const kinds = Object.entries(KINDS).filter(([kind]) => offered[kind] ?? true);
const needsOther = (kind) => ["fixed", "broken"].includes(kind);

function setMenus(wanted) {
  fill(filters.task, [["", "all"], ...same(tasks)], wanted.task);
  const inTask = items.filter((item) => ["", item.task].includes(filters.task.value));
  const categories = distinct(inTask.map((item) => item.category)).filter(Boolean).sort();
  fill(filters.category, [["", "all"], ...same(categories)], wanted.category);
  // A link to a flag names no model, so take the first one that was asked such a question.
  const hasFlagged = (model) => items.some((item, at) => wanted.flag in item.flags && wasAsked(model, at));
  fill(filters.model, names, wanted.model || (models.find(hasFlagged) ?? models[0]).name);
  fill(filters.show, kinds.map(([kind, [text]]) => [kind, text]), wanted.show);
  const usualOther = needsOther(filters.show.value) ? named(filters.model).reference : "";
  fill(filters.other, [["", "no other"], ...names], wanted.other || usualOther);
  fill(filters.flag, [["", "any or none"], ...same(flags)], wanted.flag);
  fill(filters.order, [["", "by row"], ["confidence", "most confident first"]], wanted.order);
  if (filters.search.value !== wanted.search) filters.search.value = wanted.search;
  filters.category.parentElement.hidden = !categories.length;
  filters.flag.parentElement.hidden = !flags.length;
  filters.other.parentElement.hidden = models.length < 2;
}

function tally(asked, model, other) {
  const [count, total] = [found, asked].map((places) => places.length.toLocaleString("en"));
  if (!needsOther(filters.show.value)) return `${count} of the ${total} questions that ${model.name} was asked.`;
  if (!other) return "Choose a model under “Compared with”.";
  const [right, wrong] = filters.show.value === "fixed" ? [model, other] : [other, model];
  return `${count} of the ${total} questions that both were asked: ${right.name} is right, and ${wrong.name} is wrong.`;
}

function update(wanted) {
  setMenus(wanted);
  const [model, other] = [filters.model, filters.other].map(named);
  const [task, category, flag, kind] = ["task", "category", "flag", "show"].map((name) => filters[name].value);
  const search = filters.search.value.toLowerCase();
  const [row, words] = [search.match(ROW)?.[1], search.replace(ROW, " ").split(/\s+/)];
  const asked = range(items.length).filter(
    (at) =>
      ["", items[at].task].includes(task) && wasAsked(model, at) && (!needsOther(kind) || (other && wasAsked(other, at))),
  );
  found = asked.filter(
    (at) =>
      ["", items[at].category].includes(category) &&
      (!flag || flag in items[at].flags) &&
      (!row || items[at].row === Number(row)) &&
      KINDS[kind][1](at, model, other) &&
      words.every((word) => texts[at].includes(word)),
  );
  if (flag) found.sort((a, b) => items[a].flags[flag][0] - items[b].flags[flag][0]); // suspect answers are ranked
  if (filters.order.value) found.sort((a, b) => model.confidence[b] - model.confidence[a]);
  const absent = ["task", "model", "other"].filter((name) => wanted[name] && wanted[name] !== filters[name].value);
  const notices = absent.map((name) => `This list does not have ${wanted[name]}.`);
  byId("count").textContent = [...notices, tally(asked, model, other)].join(" ");
  byId("items").replaceChildren();
  showMore(FIRST_PAGE);
}

byId("more").addEventListener("click", () => Object.assign(showMore(NEXT_PAGE), { tabIndex: -1 }).focus());
keepInAddress(byId("filters"), "questions", update);
if (address().place === "questions" && isNewVisit()) byId("questions").scrollIntoView(); // it has only now got its height
