// A click on a shortened name swaps it with the whole one, which is in its title.
for (const button of document.querySelectorAll("button.name")) {
  button.addEventListener("click", () => {
    const code = button.firstElementChild;
    [code.textContent, button.title] = [button.title, code.textContent];
    button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
  });
}
