// Each chart is one metric on one task. Under it, a line of text for each curve gives the step that is pointed at.
const HEIGHT = 250;
const MOST_DOTS = 30;
const data = await unpackJson("curve-data");
const colours = new Map(data.colours);
const menus = byId("curve-menus").elements;
const shortNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const theme = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);
const isLevel = (curve) => curve.points[0].x === null; // A single model has no steps, and is a horizontal line.
const stepsOf = (chart) =>
  distinct(chart.curves.flatMap((curve) => curve.points.map((point) => point.x)))
    .filter((x) => x !== null)
    .sort((a, b) => a - b);

const nearest = (values, distanceOf) => values.reduce((best, next) => (distanceOf(next) < distanceOf(best) ? next : best));

const drawnCharts = []; // each has its uPlot as `plot`, and `pointAt`, which moves its cursor to a step

// Returns the lines as uPlot takes them: a column of steps, and a column for each line.
// A band lies between two lines without a stroke.
function linesOf(chart, steps) {
  const [columns, series, bands] = [[steps], [{}], []];
  const add = (values, look) => {
    columns.push(values);
    series.push({ spanGaps: true, points: { show: false }, ...look });
  };
  for (const curve of chart.curves) {
    const stroke = colours.get(curve.name);
    const byStep = new Map(curve.points.map((point) => [point.x, point]));
    const column = (key) => steps.map((x) => byStep.get(isLevel(curve) ? null : x)?.[key] ?? null);
    if (isLevel(curve)) {
      add(column("value"), { stroke, width: 1.5, dash: [8, 6] });
      continue;
    }
    if (curve.isFaint) {
      add(column("value"), { stroke: `${stroke}90`, width: 0.75 });
      continue;
    }
    add(column("value"), { stroke, width: 2, points: { show: byStep.size <= MOST_DOTS, size: 5, fill: stroke } });
    bands.push({ series: [series.length, series.length + 1], fill: `${stroke}30` });
    for (const end of ["high", "low"]) add(column(end), { stroke: "transparent" });
  }
  if (chart.chance !== null) add(steps.map(() => chart.chance), { stroke: theme("--faint"), dash: [2, 4] });
  return { columns, series, bands };
}

function markBreaks(plot, chart) {
  const { ctx: pen, scales } = plot;
  const size = 5 * uPlot.pxRatio;
  pen.save();
  pen.fillStyle = theme("--orange")();
  for (const point of chart.curves.flatMap((curve) => curve.points)) {
    if (!point.drop || point.x < scales.x.min || point.x > scales.x.max) continue;
    const [x, y] = [plot.valToPos(point.x, "x", true), plot.valToPos(point.value, "y", true) - size / 2];
    pen.fill(new Path2D(`M${x} ${y} l${-size} ${-2 * size} h${2 * size} z`));
  }
  pen.restore();
}

// Returns a line of text for each curve at this step. A curve that lacks the step gives its nearest one, and
// names it. A single seed is listed only where it dropped.
function readout(chart, step) {
  const lines = chart.curves.flatMap(({ name, points, isFaint }) => {
    const point = nearest(points, ({ x }) => Math.abs(x - step));
    if (isFaint && !point.drop) return [];
    const swatch = element("span.swatch");
    swatch.style.background = colours.get(name);
    const remarks = [point.drop && ` ▼ ${point.drop}`, point.caution && ` † ${point.caution}`].join("");
    const label = [name, point.step].filter(Boolean).join(", ");
    return element("li", swatch, `${label}: `, element("b", point.text), element("small", remarks));
  });
  return chart.chance === null ? lines : [...lines, element("li", element("span.swatch.chance"), "chance")];
}

// Returns the ticks of a logarithmic axis. It is linear below the first step after 0, so that step 0 has a place.
function logTicks(plot, axis, least, most) {
  const powers = (factors) => range(16).flatMap((power) => factors.map((factor) => factor * 10 ** power));
  const within = (ticks) => [0, ...ticks.filter((x) => x >= plot.scales.x.asinh)].filter((x) => least <= x && x <= most);
  return [within(powers([1])), within(powers([1, 2, 5]))].find((ticks) => ticks.length > 2) ?? [least, most];
}

function draw(task, chart, isLog) {
  const steps = stepsOf(chart);
  const { columns, series, bands } = linesOf(chart, steps);
  const [title, box, values] = [`${task.name}: ${chart.title}`, element("div.plot"), element("ul.readout")];
  Object.assign(box, { tabIndex: 0, role: "group", ariaLabel: title });
  values.ariaLive = "polite";
  let stepIndex; // of the step that is pointed at
  function showValues(index) {
    stepIndex = index;
    values.replaceChildren(...readout(chart, steps[index]));
  }
  const grid = { stroke: theme("--rule"), width: 1 };
  const axis = { stroke: theme("--faint"), grid, ticks: { show: false } };
  const stepAxis = {
    size: 28,
    incrs: range(16).flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power)),
    values: (_, ticks) => ticks.map(shortNumber.format),
    ...(isLog && { splits: logTicks, filter: (_, ticks) => ticks }),
  };
  const logScale = { distr: 4, asinh: steps.find((x) => x > 0) };
  const options = {
    width: 300,
    height: HEIGHT,
    padding: [14, 16, 0, 0],
    series,
    bands,
    legend: { show: false },
    cursor: { y: false, points: { show: false }, sync: { key: "curves", scales: ["x", null] } },
    scales: { x: { time: false, range: (_, least, most) => [least, most], ...(isLog && logScale) } },
    axes: [{ ...axis, ...stepAxis }, { ...axis, size: 48 }],
    hooks: {
      draw: [(plot) => markBreaks(plot, chart)],
      setCursor: [({ cursor }) => cursor.idx !== null && cursor.idx !== stepIndex && showValues(cursor.idx)],
    },
  };
  const plot = new uPlot(options, columns, box);
  function pointAt(step) {
    const index = nearest(range(steps.length), (index) => Math.abs(steps[index] - step));
    plot.setCursor({ left: plot.valToPos(steps[index], "x"), top: 1 });
    showValues(index); // Several steps may share one pixel, so the cursor alone cannot tell which is meant.
  }
  // uPlot's `sync` shares only the mouse between the charts.
  const pointAllAt = (step) => drawnCharts.forEach((drawn) => drawn.pointAt(step));
  plot.over.addEventListener("pointermove", (event) => {
    if (event.pointerType === "touch") pointAllAt(plot.posToVal(event.offsetX, "x"));
  });
  box.addEventListener("keydown", (event) => {
    const index = { ArrowLeft: stepIndex - 1, ArrowRight: stepIndex + 1, Home: 0, End: steps.length - 1 }[event.key];
    if (!(index in steps)) return;
    event.preventDefault();
    pointAllAt(steps[index]);
  });
  showValues(steps.length - 1);
  drawnCharts.push({ plot, pointAt });
  return element("div.chart", element("h3", title), box, values);
}

// Returns whether the steps need a logarithmic scale, as 1, 2, 4, 8 … do.
function growByFactors(steps) {
  const last = steps.at(-1);
  return last > 100 * Math.max(1, steps.find((x) => x > 0)) && steps[steps.length >> 1] < last / 10;
}

function byTokens(chart) {
  const moved = (curve) => ({ ...curve, points: curve.points.map((point) => ({ ...point, x: point.tokens })) });
  return { ...chart, title: `${chart.title}, by tokens`, curves: chart.curves.map(moved) };
}

function resize() {
  for (const { plot } of drawnCharts) plot.setSize({ width: plot.root.parentElement.clientWidth, height: HEIGHT });
}

// Returns the options of the menu "Metric". The first is "" on every task, and stands for its main metrics.
// So a task that has only bits per byte does not pass that on to the next task as the reader's choice.
function metricOptions(task) {
  const mainMetrics = task.charts.filter((chart) => chart.isMain).map((chart) => chart.metric);
  const singleCharts = task.charts.filter((chart) => !chart.isMain || mainMetrics.length > 1);
  return [["", mainMetrics.join(" and ")], ...same(singleCharts.map((chart) => chart.metric))];
}

function update(wanted) {
  fill(menus.curve, same(data.tasks.map((task) => task.name)), wanted.curve || data.firstTask);
  const task = data.tasks[menus.curve.selectedIndex];
  fill(menus.metric, metricOptions(task), wanted.metric);
  fill(menus.axis, same(data.axes), wanted.axis);
  menus.axis.parentElement.hidden = data.axes.length < 2;
  const charts = task.charts
    .filter((chart) => (menus.metric.value ? chart.metric === menus.metric.value : chart.isMain))
    .map((chart) => (menus.axis.value === "tokens" ? byTokens(chart) : chart));
  const usualScale = growByFactors(stepsOf(charts[0])) ? "logarithmic" : "linear";
  fill(menus.scale, same(["linear", "logarithmic"]), wanted.scale || usualScale);
  for (const { plot } of drawnCharts.splice(0)) plot.destroy();
  byId("charts").replaceChildren(...charts.map((chart) => draw(task, chart, menus.scale.value === "logarithmic")));
  resize();
}

keepInAddress(byId("curve-menus"), "curves", update);
new ResizeObserver(resize).observe(byId("curve-menus"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const { plot } of drawnCharts) plot.redraw(false);
});
