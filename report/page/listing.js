// The searchable listing. Only the rows in sight are in the document, so its length costs nothing.

const ROW_HEIGHT = 24; // as in page.css
const ROWS_IN_SIGHT = 20;
const SPARE_ROWS = 10;

const listing = { words: [], shown: [], cursor: -1 };
const searchable = report.rows.map((row) =>
  [row.text, row.name, row.place].join(" ").toLowerCase(),
);

function highlighted(text) {
  const [word] = listing.words;
  const at = word ? text.toLowerCase().indexOf(word) : -1;
  if (at < 0) return text;
  const end = at + word.length;
  return [text.slice(0, at), html("mark", {}, text.slice(at, end)), text.slice(end)];
}

function rowOf(number, place) {
  const { text, name, place: source } = report.rows[number];
  const remark = [name && `'${name}'`, source].filter(Boolean).join(" ");
  return html(
    "div",
    {
      id: `row-${place}`,
      class: `row ${marks[number]?.tone ?? "plain"}`,
      role: "option",
      "aria-selected": place === listing.cursor,
      "aria-posinset": place + 1,
      "aria-setsize": listing.shown.length,
      onclick: () => openRow(place),
    },
    html("b", {}, verdictAt(number)),
    highlighted(text),
    quiet(highlighted(remark)),
  );
}

function drawRows() {
  const { shown, cursor } = listing;
  const room = ROWS_IN_SIGHT + 2 * SPARE_ROWS;
  const top = Math.floor(byId("rows").scrollTop / ROW_HEIGHT) - SPARE_ROWS;
  const first = Math.max(0, Math.min(top, shown.length - room));
  byId("window").style.height = `${shown.length * ROW_HEIGHT}px`;
  byId("window").style.paddingTop = `${first * ROW_HEIGHT}px`;
  byId("window").replaceChildren(
    ...shown.slice(first, first + room).map((number, i) => rowOf(number, first + i)),
  );
  byId("rows").setAttribute("aria-activedescendant", cursor < 0 ? "" : `row-${cursor}`);
}

function moveCursor(place) {
  listing.cursor = Math.min(Math.max(place, 0), listing.shown.length - 1);
  const box = byId("rows");
  const top = listing.cursor * ROW_HEIGHT;
  if (top < box.scrollTop || top + ROW_HEIGHT > box.scrollTop + box.clientHeight)
    box.scrollTop = top - box.clientHeight / 2;
  drawRows();
}

function followChoice() {
  listing.cursor = listing.shown.indexOf(view.row);
  if (listing.cursor < 0) drawRows();
  else moveCursor(listing.cursor);
}

function openRow(place) {
  const row = listing.shown[place];
  if (row === undefined) return;
  choose(marks[row], row);
  byId("inspector").scrollIntoView({ block: "nearest" });
}

// Keeps the rows that have every word, in their text or as their verdict.
function filterRows() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (row) => (word) => searchable[row].includes(word) || verdictAt(row) === word;
  const shown = [...searchable.keys()].filter((row) => words.every(has(row)));
  Object.assign(listing, { words, shown, cursor: -1 });
  byId("matches").value = `${count(shown.length)} of ${count(searchable.length)}`;
  byId("rows").scrollTop = 0;
  drawRows();
}

function onListingKey(event) {
  const inSearch = event.target === byId("search");
  const far = inSearch ? {} : { Home: -Infinity, End: Infinity };
  const moves = { ArrowUp: -1, ArrowDown: 1, PageUp: -ROWS_IN_SIGHT, PageDown: ROWS_IN_SIGHT, ...far };
  if (event.key in moves) {
    moveCursor(listing.cursor + moves[event.key]);
  } else if (event.key === "Enter") {
    byId("rows").focus();
    openRow(Math.max(listing.cursor, 0));
  } else if (event.key === "Escape") {
    byId("search").value = "";
    byId("rows").focus();
    filterRows();
    followChoice();
  } else {
    return;
  }
  event.preventDefault();
}

function startListing() {
  byId("listing-title").textContent = report.listing ?? "Everything";
  byId("search").addEventListener("input", filterRows);
  byId("rows").addEventListener("scroll", drawRows);
  byId("listing").addEventListener("keydown", onListingKey);
}
