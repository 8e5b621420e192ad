// A table with the class "sorts" sorts by a click on a heading, and one with "filters" gets a search box.
// A cell sorts by its data-value, or else by its text. Cells with the class "n" hold numbers.
// A row is filtered by its data-filter, or else by its text.
function sortKey(cell, isNumber) {
  const text = cell?.dataset.value ?? cell?.textContent.trim() ?? "";
  if (!isNumber) return text;
  const amount = parseFloat(text.replace(/[^-+.e\d]/g, ""));
  return Number.isNaN(amount) ? -Infinity : amount;
}

function sortBy(table, heading) {
  const isNumber = heading.classList.contains("n");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : isNumber;
  for (const each of heading.parentNode.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const keyed = [...table.tBodies[0].rows].map(
    (row) => [sortKey(row.cells[heading.cellIndex], isNumber), row]);
  keyed.sort(([a], [b]) => (descending ? -1 : 1) * (isNumber ? (a > b) - (a < b) : a.localeCompare(b)));
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

for (const heading of document.querySelectorAll("table.sorts > thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading.closest("table"), heading));
  heading.append(button);
}

for (const table of document.querySelectorAll("table.filters")) {
  const line = document.createElement("p");
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter" });
  const count = Object.assign(document.createElement("span"), { className: "note", role: "status" });
  box.setAttribute("aria-label", "Filter the table");
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) row.hidden = !(row.dataset.filter ?? row.textContent).toLowerCase().includes(wanted);
    count.textContent = wanted && `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
  line.append(box, " ", count);
  (table.closest(".scrolls") ?? table).before(line);
}
