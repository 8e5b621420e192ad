// The bar nearest to the pointer gives its figures, so that a finger can pick a thin one too.
for (const chart of document.querySelectorAll(".time-bars")) {
  const bars = [...chart.querySelectorAll("g")];
  const pick = (event) => {
    const distances = bars.map((bar) => {
      const box = bar.getBoundingClientRect();
      return Math.abs(box.x + box.width / 2 - event.clientX);
    });
    const nearest = bars[distances.indexOf(Math.min(...distances))];
    for (const bar of bars) bar.classList.toggle("picked", bar === nearest);
    if (nearest) chart.querySelector("p").textContent = nearest.dataset.label;
  };
  for (const name of ["pointermove", "pointerdown"]) chart.firstElementChild.addEventListener(name, pick);
}
