// Choosing, the keys, and the start.

function showStep(step) {
  view.step = step;
  byId("step").value = step;
  markRows();
  drawPlots();
  filterRows();
}

function choose(entry, row = entry && (entry.site?.row ?? ownRow(entry))) {
  if (entry && entry.step !== view.step) showStep(entry.step);
  Object.assign(view, { entry, row });
  markPlots();
  drawDetail();
  markAgenda();
  followChoice();
}

function chooseNext(by) {
  if (!agenda.length) return;
  const place = agenda.indexOf(view.entry);
  choose(place < 0 ? agenda[0] : agenda.at((place + by) % agenda.length));
  byId("inspector").scrollIntoView({ block: "nearest" });
}

function switchTheme() {
  document.documentElement.style.colorScheme = isDark() ? "light" : "dark";
  drawDetail();
}

const KEYS = {
  j: () => chooseNext(1),
  k: () => chooseNext(-1),
  t: switchTheme,
  "/": () => {
    byId("search").focus();
    byId("search").select();
  },
};

function onKey(event) {
  const isTyping = event.target.matches("input, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
}

function startSteps() {
  const options = report.stepNumbers.map((number, value) => html("option", { value }, `${number}`));
  replace(byId("step"), options);
  if (report.series === "request") byId("steps").firstChild.textContent = "Request ";
  byId("steps").hidden = report.steps < 2;
  byId("step").addEventListener("change", (event) => {
    showStep(Number(event.target.value));
    choose(marks[view.row], view.row);
  });
}

// The gravest entry, or else one that has something to show.
const firstChoice = () =>
  groupsOf(report.entries)[0]?.[0] ?? report.entries.find((entry) => entry.heatmap ?? entry.hunks);

replace(
  byId("tallies"),
  report.tallies.map((tally) => badge(tally.tone, `${count(tally.count)} ${tally.verdict}`)),
);
byId("notes").textContent = report.notes ?? "";
byId("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", onKey);
addEventListener("resize", drawPlots);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawDetail);
startSteps();
startListing();
drawAgenda();
showStep(0);
choose(firstChoice());
