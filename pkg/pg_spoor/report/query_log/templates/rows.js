// A long table shows its first rows until it is asked for the rest.
function showAll(rows) {
  if (rows.classList.replace("short", "long")) rows.nextElementSibling.remove();
}

for (const rows of document.querySelectorAll(".rows:has(tbody tr:nth-child(16))")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Show all rows" });
  button.addEventListener("click", () => showAll(rows));
  rows.classList.add("short");
  rows.after(button);
}

// A link to a row opens it, whether it is clicked or is the page's own address.
function openRow(hash) {
  const row = hash?.startsWith("#kind-") && document.getElementById(hash.slice(1));
  if (!row) return;
  showAll(row.closest(".rows"));
  row.hidden = false;
  row.querySelector("details")?.setAttribute("open", "");
  row.scrollIntoView();
}

document.addEventListener("click", (event) => openRow(event.target.hash));
window.addEventListener("hashchange", () => openRow(location.hash));
openRow(location.hash);

// A rare statement's whole text is stored only once, for the filter.
document.addEventListener("toggle", ({ target }) => {
  if (!target.matches("details.statement:not(:has(pre))")) return;
  const text = target.closest("tr").dataset.filter;
  target.append(Object.assign(document.createElement("pre"), { textContent: text }));
}, true);
