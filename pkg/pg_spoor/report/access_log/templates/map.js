const map = document.querySelector(".map");
const label = document.getElementById("map-label");
const points = [...document.querySelectorAll(".map circle")];

// The nearest point within reach is labelled, so that a finger can pick one too.
function showNearest(event) {
  let nearest = null;
  let reach = 24;
  for (const point of map.querySelectorAll("circle:not(.dim)")) {
    const box = point.getBoundingClientRect();
    const distance = Math.hypot(
      box.x + box.width / 2 - event.clientX, box.y + box.height / 2 - event.clientY);
    if (distance < reach) [nearest, reach] = [point, distance];
  }
  for (const point of points) point.classList.toggle("picked", point === nearest);
  label.hidden = !nearest;
  if (!nearest) return;
  label.textContent = `${nearest.dataset.path} (${nearest.dataset.requests} requests)`;
  const frame = map.getBoundingClientRect();
  label.style.left = "0";
  label.style.left = `${Math.min(event.clientX - frame.x, frame.width - label.offsetWidth - 4)}px`;
  label.style.top = `${event.clientY - frame.y - label.offsetHeight - 12}px`;
}
map?.addEventListener("pointermove", showNearest);
map?.addEventListener("pointerdown", showNearest);
map?.addEventListener("mouseleave", () => { label.hidden = true; });

document.getElementById("map-search")?.addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  const matches = points.filter(
    (point) => !point.classList.toggle("dim", !point.dataset.path.toLowerCase().includes(wanted)));
  document.getElementById("map-found").textContent =
    wanted && `${matches.length} of ${points.length} pages`;
  document.getElementById("map-matches").replaceChildren(...(wanted ? matches : []).map(
    (point) => Object.assign(document.createElement("li"), {
      className: point.classList[0], textContent: point.dataset.path,
    })));
});
