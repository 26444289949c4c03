// A measure of each entry, in execution order, on a logarithmic scale with a line of its own for 0
// and for what is not finite.

const PLOT = { height: 150, left: 44, right: 10, top: 10, bottom: 26, margin: 16, decades: 12 };

let plotted = [];

// Runs of entries in one layer, which is a name up to its first numbered part.
function layersOf(entries) {
  const layers = [];
  entries.forEach((entry, i) => {
    const name = nameOf(entry).match(/([^./]+[./]\d+)[./]/)?.[1];
    if (name && name !== layers.at(-1)?.name) layers.push({ name, first: i });
    if (name) layers.at(-1).last = i;
  });
  return layers;
}

function logScale(values, limit) {
  const finite = [...values, limit].filter((value) => value > 0 && value < Infinity);
  const exponents = finite.length ? finite.map(Math.log10) : [0];
  const high = Math.ceil(exponents.reduce((a, b) => Math.max(a, b)));
  const least = Math.floor(exponents.reduce((a, b) => Math.min(a, b)));
  const low = Math.max(Math.min(least, high - 1), high - PLOT.decades);
  const hasInfinity = values.includes(Infinity);
  const zero = PLOT.height - PLOT.bottom;
  const top = PLOT.top + (hasInfinity ? PLOT.margin : 0);
  const bottom = zero - PLOT.margin;
  const y = (value) => {
    if (value === 0 || value === Infinity) return value ? PLOT.top : zero;
    return bottom - (Math.max(0, Math.log10(value) - low) / (high - low)) * (bottom - top);
  };
  const ticks = [[0, "0"], ...(hasInfinity ? [[Infinity, "∞, NaN"]] : [])];
  for (let e = high; e >= low; e -= Math.ceil((high - low) / 4))
    ticks.push([10 ** e, Math.abs(e) < 3 ? String(Number(`1e${e}`)) : `1e${e}`]);
  return { y, ticks };
}

function layerBands(entries, x) {
  let free = 0;
  return layersOf(entries).map(({ name, first, last }, i) => {
    const left = x(first - 0.5);
    const width = x(last + 0.5) - left;
    const hasRoom = left >= free && left + name.length * 6 < x(entries.length);
    if (hasRoom) free = left + name.length * 7 + 12;
    const height = PLOT.height - PLOT.bottom + 5;
    return [
      i % 2 === 0 && width > 3 && svg("rect", { class: "band", x: left, width, height }),
      hasRoom && svg("text", { x: left + 2, y: PLOT.height - 6 }, name),
    ];
  });
}

function plotOf(measure, index, entries, width) {
  const values = entries.map((entry) => measureOf(entry, index));
  const { y, ticks } = logScale(values, measure.highest_limit);
  const x = (i) => PLOT.left + ((i + 0.5) / entries.length) * (width - PLOT.left - PLOT.right);
  const points = entries
    .map((entry, i) => ({ entry, x: x(i), y: y(values[i]) }))
    .filter((_, i) => values[i] !== null);
  const rule = (name, value) =>
    svg("line", { class: name, x1: PLOT.left, x2: width - PLOT.right, y1: y(value), y2: y(value) });
  // One path for each tone stays quick, where an element for each point would not.
  const dots = (tone) => {
    const own = points.filter((point) => point.entry.tone === tone);
    const pixels = new Set(own.map((point) => `M${Math.round(point.x)} ${Math.round(point.y)}h0`));
    return svg("path", { class: `dots ${tone}`, d: [...pixels].join("") });
  };
  const cursor = html("i", { class: "cursor" });
  plotted.push({ points, cursor });
  const onclick = ({ offsetX, offsetY }) => {
    const distance = (point) => Math.hypot(point.x - offsetX, point.y - offsetY);
    choose(points.reduce((a, b) => (distance(b) < distance(a) ? b : a)).entry);
  };
  const picture = svg(
    "svg",
    { width, height: PLOT.height, role: "img", "aria-label": measure.meaning, onclick },
    layerBands(entries, x),
    ticks.map(([value, label]) => [
      rule("grid", value),
      svg("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, label),
    ]),
    measure.limit && rule("limit", measure.limit),
    measure.highest_limit > measure.limit && rule("limit", measure.highest_limit),
    TONES.toReversed().map(dots),
  );
  return html("div", { class: "plot" }, picture, cursor);
}

function markPlots() {
  for (const { points, cursor } of plotted) {
    const chosen = points.find((point) => point.entry === view.entry);
    cursor.hidden = !chosen;
    if (chosen) cursor.style.translate = `${Math.round(chosen.x)}px ${Math.round(chosen.y)}px`;
  }
}

function limitsOf({ limit, highest_limit: highest }) {
  if (!limit) return "";
  const larger = highest > limit ? `, and up to ${highest.toPrecision(3)} for a large value` : "";
  return `; the limit is ${limit}${larger}`;
}

function drawPlots() {
  const entries = entriesOfStep().filter((entry) => entry.measures.some((m) => m !== null));
  // One point is no plot, and its figure is in the entry's heading.
  const shown = report.measures
    .map((measure, index) => ({ measure, index }))
    .filter(({ index }) => entries.filter((entry) => entry.measures[index] !== null).length > 1);
  const figures = shown.map(({ measure }) => {
    const meaning = quiet(measure.meaning + limitsOf(measure));
    const room = svg("svg", { width: 0, height: PLOT.height });
    return html("figure", {}, html("figcaption", {}, measure.name, meaning), room);
  });
  replace(byId("plots"), figures);
  plotted = [];
  const width = figures[0]?.clientWidth;
  shown.forEach(({ measure, index }, i) =>
    figures[i].lastChild.replaceWith(plotOf(measure, index, entries, width)),
  );
  markPlots();
}
