// A long table shows its first rows until it is asked for the rest.
function showAll(rows) {
  if (rows.classList.replace("short", "whole")) rows.nextElementSibling.remove();
}

for (const rows of document.querySelectorAll(".rows:has(tbody tr:nth-child(16))")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Show all rows" });
  button.addEventListener("click", () => showAll(rows));
  rows.classList.add("short");
  rows.after(button);
}

// A link to a kind opens its typical session.
document.addEventListener("click", (event) => {
  const row = event.target.hash?.startsWith("#kind-") && document.querySelector(event.target.hash);
  if (!row) return;
  showAll(row.closest(".rows"));
  row.hidden = false;
  row.querySelector("details").open = true;
});
