// Where an entry's errors lie, and how large they are.

const LEVELS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const SPECIAL_CELLS = { 0: ["equal", "--well"], n: ["NaN", "--nan"], i: ["infinite", "--infinite"] };
// In each theme, the worst error is the furthest from the background.
const RAMPS = {
  light: ["#fdf6d8", "#fdd58a", "#f58a4e", "#cd3255", "#7d1973", "#280a46"],
  dark: ["#2a2440", "#55276e", "#a3306b", "#e25a48", "#fba03c", "#fcf3a4"],
};

function isDark() {
  const chosen = document.documentElement.style.colorScheme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

// A canvas cannot read the style sheet's variables.
function resolved(color) {
  const probe = document.body.appendChild(html("i", { style: { color } }));
  const result = getComputedStyle(probe).color;
  probe.remove();
  return result;
}

// Beside a NaN or an infinity, finite errors are faint, as they are most often only rounding.
function cellColors(cells) {
  const ramp = RAMPS[isDark() ? "dark" : "light"];
  const strength = /[ni]/.test(cells) ? 25 : 100;
  const colors = {};
  [...LEVELS].forEach((letter, level) => {
    const at = (level / LEVELS.length) * (ramp.length - 1);
    const stop = Math.floor(at);
    const share = Math.round(100 * (at - stop));
    const full = `color-mix(in srgb, ${ramp[stop]}, ${ramp[stop + 1]} ${share}%)`;
    colors[letter] = resolved(`color-mix(in srgb, ${full} ${strength}%, var(--card))`);
  });
  for (const [cell, [, variable]] of Object.entries(SPECIAL_CELLS))
    colors[cell] = resolved(`var(${variable})`);
  return colors;
}

function canvasOf(cells, columns, colors, attributes = {}) {
  const canvas = html("canvas", { width: columns, height: cells.length / columns, ...attributes });
  const context = canvas.getContext("2d");
  [...cells].forEach((cell, i) => {
    context.fillStyle = colors[cell];
    context.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });
  return canvas;
}

function heatmapOf({ cells, columns, note, low, high, x, y }) {
  const colors = cellColors(cells);
  const rows = cells.length / columns;
  const ticks = (name, side, axis, length) =>
    axis.ticks.map(([at, label]) =>
      html("span", { class: name, style: { [side]: `${(100 * at) / length}%` } }, label),
    );
  const style = { height: `${Math.min(rows * 20, 144)}px` };
  const keys = Object.entries(SPECIAL_CELLS)
    .filter(([cell]) => cells.includes(cell))
    .map(([cell, [name]]) => [html("i", { style: { background: colors[cell] } }), name]);
  const axes = `across: ${x.label}${y.label && `; down: ${y.label}`}`;
  return html(
    "figure",
    {},
    html("figcaption", {}, "Absolute error", quiet(note)),
    html(
      "div",
      { class: "heatmap" },
      canvasOf(cells, columns, colors, { style, role: "img", "aria-label": note }),
      ticks("x", "left", x, columns),
      ticks("y", "top", y, rows),
    ),
    html("p", { class: "legend quiet" }, low, canvasOf(LEVELS, LEVELS.length, colors), high, keys),
    html("p", { class: "legend quiet" }, axes),
  );
}

// The bars are logarithmic, as a fault is often in a few elements of millions.
function histogramOf(bins) {
  const fullest = Math.max(...bins.map(([, elements]) => elements));
  const bars = bins.map(([range, elements]) => [
    quiet(range),
    html("i", { style: { width: `${(100 * Math.log1p(elements)) / Math.log1p(fullest)}%` } }),
    html("span", {}, count(elements)),
  ]);
  return html(
    "figure",
    {},
    html("figcaption", {}, "Elements by error", quiet("logarithmic")),
    html("div", { class: "histogram" }, bars),
  );
}

const portraitOf = (entry) =>
  html("div", { class: "portrait" }, heatmapOf(entry.heatmap), histogramOf(entry.histogram));
