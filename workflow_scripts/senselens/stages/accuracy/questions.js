// The list of questions. A question is known by its index in `items`, and each model's lists follow that order.
const FIRST_PAGE = 5;
const NEXT_PAGE = 50;
const ROW = /\brow\s*(\d+)\b,?/; // a search for "row 8"
const { items, models } = await unpackJson("question-data");
const filters = byId("filters").elements;
const list = byId("items");
const searchTexts = items.map((item) =>
  [`${item.task},`, item.category, item.prompt, ...item.options].join("\n").toLowerCase(),
);

const wasAsked = (model, index) => model.chosen[index] !== null;
const isRight = (model, index) => wasAsked(model, index) && model.chosen[index] === items[index].gold;
const isWrong = (model, index) => wasAsked(model, index) && items[index].gold !== null && !isRight(model, index);
const modelNamed = (name) => models.find((model) => model.name === name);

// The options of the menu "Show". The report offers one only if it can find something.
const KINDS = {
  "": { text: "All questions", passes: () => true },
  wrong: { text: "Wrong answers", passes: (index, model) => isWrong(model, index) },
  right: { text: "Right answers", passes: (index, model) => isRight(model, index) },
  fixed: {
    text: "Fixed: this model is right, and the other is wrong",
    passes: (index, model, other) => isRight(model, index) && isWrong(other, index),
    needsOther: true,
    isOffered: models.length > 1,
  },
  broken: {
    text: "Broken: this model is wrong, and the other is right",
    passes: (index, model, other) => isWrong(model, index) && isRight(other, index),
    needsOther: true,
    isOffered: models.length > 1,
  },
  reworded: {
    text: "Answers that changed with the wording",
    passes: (index, model) => index in model.reworded,
    isOffered: models.some((model) => Object.keys(model.reworded).length),
  },
  explained: {
    text: "Questions with an explanation",
    passes: (index) => Object.keys(items[index].pages).length,
    isOffered: items.some((item) => Object.keys(item.pages).length),
  },
};

// One question's card

const showsWrittenText = (model, index) =>
  index in model.written && (model.chosen[index] < 0 || model.confidence[index] === null);
const hasOptions = (item) => item.options.some(Boolean); // A table of results may not give the right answer.

function optionLine(index, choice, shownModels) {
  const tags = choice === items[index].gold ? [element("span.tag.right", "right")] : [];
  for (const model of shownModels.filter((model) => model.chosen[index] === choice)) {
    const confidence = model.confidence[index];
    tags.push(element("span.tag.chosen", confidence === null ? model.name : `${model.name}: ${confidence}%`));
  }
  return element("li", items[index].options[choice], ...tags.flatMap((tag) => [" ", tag]));
}

// Returns a sentence on the model's answer, or "" if the tags on the options say all.
function outcomeSentence(model, index) {
  const item = items[index];
  if (!wasAsked(model, index)) return `${model.name} was not asked this question.`;
  if (index in model.outcomes) return `${model.name} ${model.outcomes[index]}.`;
  if (item.gold === null) return "";
  if (!hasOptions(item)) return `${model.name} is ${isRight(model, index) ? "right" : "wrong"}.`;
  return model.chosen[index] < 0 && !showsWrittenText(model, index) ? `${model.name} would write something else.` : "";
}

function rewordings(model, index) {
  return (model.reworded[index] ?? []).map(({ edit, prompt, before, after }) =>
    element(
      "div.reworded",
      element("small", `Reworded (${edit})`),
      element("p.item", prompt),
      element("p", `${model.name} then chooses “${after}”, and no longer “${before}”.`),
    ),
  );
}

// Returns a link to each page that explains an answer. A mistake without one gets the command that makes it.
function explanations(index, shownModels) {
  const { task, row, pages, has_choices: hasChoices } = items[index];
  const why = (name) => `Why did ${name} answer so?`;
  const links = Object.entries(pages).map(([name, href]) => element("p", Object.assign(element("a", why(name)), { href })));
  const lacksPage = (model) => isWrong(model, index) && !Object.hasOwn(pages, model.name);
  const commands = shownModels
    .filter((model) => hasChoices && lacksPage(model) && Object.hasOwn(model.explain_commands, task))
    .map((model) =>
      element(
        "details.explain",
        element("summary", why(model.name)),
        element("p", "Run this in the study's folder, which holds results/. Then open why.html."),
        element("code.command", `${model.explain_commands[task]} --row ${row} --out why.html`),
      ),
    );
  return [...links, ...commands];
}

function card(index, shownModels) {
  const item = items[index];
  return element(
    "article",
    element("small", [item.task, `row ${item.row}`, item.category].filter(Boolean).join(", ")),
    element("p.item", item.prompt),
    element("ul", ...range(hasOptions(item) ? item.options.length : 0).map((choice) => optionLine(index, choice, shownModels))),
    ...shownModels
      .filter((model) => showsWrittenText(model, index))
      .map((model) => element("p.item", element("span.tag", `${model.name} wrote`), " ", model.written[index])),
    element("small.outcome", shownModels.map((model) => outcomeSentence(model, index)).filter(Boolean).join(" ")),
    ...shownModels.flatMap((model) => rewordings(model, index)),
    ...explanations(index, shownModels),
    ...Object.entries(item.flags).map(([flag, { evidence }]) =>
      element("p.evidence", element("span.tag", flag), " ", element("small", evidence)),
    ),
  );
}

// The menus

const tasks = distinct(items.map((item) => item.task));
const flags = distinct(items.flatMap((item) => Object.keys(item.flags))).sort();
const kindOptions = Object.entries(KINDS).flatMap(([kind, { text, isOffered = true }]) => (isOffered ? [[kind, text]] : []));
const nameOptions = (choices) => same(choices.map((model) => model.name));
const isInTask = (index) => ["", items[index].task].includes(filters.task.value);
const isInCategory = (index) => ["", items[index].category].includes(filters.category.value);
const hasFlag = (index) => !filters.flag.value || filters.flag.value in items[index].flags;

// Returns the model that was asked these questions in the most tasks. Of several, it is the first.
function modelWithMostTasks(candidates, indices) {
  const taskCounts = candidates.map(
    (model) => new Set(indices.filter((index) => wasAsked(model, index)).map((index) => items[index].task)).size,
  );
  return candidates[taskCounts.indexOf(Math.max(...taskCounts))];
}

// Offers only the models that were asked some of these questions, so that no choice gives an empty list.
function setModelMenus(wanted, indices) {
  const answering = models.filter((model) => indices.some((index) => wasAsked(model, index)));
  const candidates = answering.length ? answering : models;
  const model = candidates.find(({ name }) => name === wanted.model) ?? modelWithMostTasks(candidates, indices);
  fill(filters.model, nameOptions(candidates), model.name);
  const others = candidates.filter(
    (other) => other !== model && indices.some((index) => wasAsked(model, index) && wasAsked(other, index)),
  );
  const [wantedOther, reference] = [wanted.other, model.reference].map((name) => others.find((other) => other.name === name));
  const isOtherNeeded = KINDS[filters.show.value].needsOther && others.length > 0;
  const other = wantedOther ?? (isOtherNeeded ? (reference ?? others[0]) : undefined);
  fill(filters.other, [...(isOtherNeeded ? [] : [["", "no other model"]]), ...nameOptions(others)], other?.name ?? "");
}

function setMenus(wanted) {
  fill(filters.task, [["", "all"], ...same(tasks)], wanted.task);
  const inTask = range(items.length).filter(isInTask);
  const categories = distinct(inTask.map((index) => items[index].category)).filter(Boolean).sort();
  fill(filters.category, [["", "all"], ...same(categories)], wanted.category);
  fill(filters.flag, [["", "any or none"], ...same(flags)], wanted.flag);
  fill(filters.show, kindOptions, wanted.show);
  setModelMenus(wanted, inTask.filter(isInCategory).filter(hasFlag));
  fill(filters.order, [["", "by row"], ["confidence", "most confident first"]], wanted.order);
  if (filters.search.value !== wanted.search) filters.search.value = wanted.search;
  filters.category.parentElement.hidden = !categories.length;
  filters.flag.parentElement.hidden = !flags.length;
  filters.other.parentElement.hidden = models.length < 2;
}

// Returns a sentence for each task or model that the reader wanted, and that the menus do not show.
function noticesOn(wanted) {
  const isShown = (name) => name === filters.model.value || name === filters.other.value;
  const absentTasks = wanted.task && wanted.task !== filters.task.value ? [wanted.task] : [];
  const absentModels = distinct([wanted.model, wanted.other]).filter((name) => name && !isShown(name));
  return [
    ...[...absentTasks, ...absentModels.filter((name) => !modelNamed(name))].map((name) => `This list does not have ${name}.`),
    ...absentModels.filter(modelNamed).map((name) => `${name} was not asked these questions.`),
  ];
}

// The list

let matches = []; // the indices of the questions that pass the filters

// Adds cards to the list, and returns the first of them.
function showMore(count) {
  const shownModels = [filters.model.value, filters.other.value].map(modelNamed).filter(Boolean);
  const start = list.children.length;
  list.append(...matches.slice(start, start + count).map((index) => card(index, shownModels)));
  byId("more").hidden = start + count >= matches.length;
  return list.children[start];
}

function countSentence(askedCount, model, other) {
  const [count, total] = [matches.length, askedCount].map((number) => number.toLocaleString("en"));
  if (!KINDS[filters.show.value].needsOther) return `${count} of the ${total} questions that ${model.name} was asked.`;
  if (!other) return `Only ${model.name} was asked these questions, so there is no model to compare it with.`;
  const [right, wrong] = filters.show.value === "fixed" ? [model, other] : [other, model];
  return `${count} of the ${total} questions that both were asked: ${right.name} is right, and ${wrong.name} is wrong.`;
}

function update(wanted) {
  setMenus(wanted);
  const [model, other] = [filters.model.value, filters.other.value].map(modelNamed);
  const [kind, flag] = [KINDS[filters.show.value], filters.flag.value];
  const search = filters.search.value.toLowerCase();
  const [row, words] = [search.match(ROW)?.[1], search.replace(ROW, " ").split(/\s+/)];
  const askedIndices = range(items.length).filter(
    (index) => isInTask(index) && wasAsked(model, index) && (!kind.needsOther || (other && wasAsked(other, index))),
  );
  matches = askedIndices.filter(
    (index) =>
      isInCategory(index) &&
      hasFlag(index) &&
      (!row || items[index].row === Number(row)) &&
      kind.passes(index, model, other) &&
      words.every((word) => searchTexts[index].includes(word)),
  );
  if (flag) matches.sort((a, b) => items[a].flags[flag].rank - items[b].flags[flag].rank);
  if (filters.order.value) matches.sort((a, b) => model.confidence[b] - model.confidence[a]);
  byId("count").textContent = [...noticesOn(wanted), countSentence(askedIndices.length, model, other)].join(" ");
  list.replaceChildren();
  showMore(FIRST_PAGE);
}

// Back from an explanation loads this page anew. So its entry in the history notes the link that was followed.
function noteFollowedLink({ target }) {
  if (!target.matches("a")) return;
  const followedLink = {
    cardCount: list.children.length,
    place: [...list.querySelectorAll("a")].indexOf(target),
    top: target.getBoundingClientRect().top,
  };
  history.replaceState({ followedLink }, "");
}

function returnToLink({ cardCount, place, top }) {
  showMore(cardCount - list.children.length);
  const link = list.querySelectorAll("a")[place]; // It may be gone, if the report has been written again.
  link?.focus({ preventScroll: true });
  if (link) scrollBy(0, link.getBoundingClientRect().top - top);
  history.replaceState(null, "");
}

list.addEventListener("click", noteFollowedLink);
byId("more").addEventListener("click", () => Object.assign(showMore(NEXT_PAGE), { tabIndex: -1 }).focus());
keepInAddress(byId("filters"), "questions", update);
if (history.state?.followedLink) returnToLink(history.state.followedLink);
else if (address().place === "questions" && isNewVisit()) byId("questions").scrollIntoView(); // It has only now got its height.
