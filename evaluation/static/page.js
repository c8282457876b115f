// Playing movies, saving figures, copying tables and printing, for the parts that page.py writes.

for (const part of document.querySelectorAll(".player")) {
  const { movies, options, data } = JSON.parse(part.querySelector("script").textContent);
  part.ready = Kostal.Player.create(part, movies, options).then(player => ({ player, data }));
}

for (const figure of document.querySelectorAll(".figure")) {
  const link = figure.querySelector("a"), image = figure.querySelector("img");
  link.href = image.src;
  link.download = `${image.alt.replace(/[^\p{L}\p{N}]+/gu, " ").trim()}.svg`;
}

function spreadsheetCell(cell) {
  const text = cell.textContent.replace(/\s+/g, " ").trim();
  // A spreadsheet would run text that starts like a formula, and would read on to the end of a quotation.
  return /^[=+\-@"]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
}

for (const part of document.querySelectorAll(".table")) {
  const button = part.querySelector("button"), label = button.textContent;
  button.onclick = () => {
    const rows = [...part.querySelector("table").rows].map(row => [...row.cells].map(spreadsheetCell).join("\t"));
    // Unlike navigator.clipboard, this also works on a page that an intranet serves without TLS.
    document.addEventListener("copy", event => {
      event.clipboardData.setData("text/plain", `${rows.join("\n")}\n`);
      event.preventDefault();
      button.textContent = "Copied";
      setTimeout(() => { button.textContent = label; }, 1500);
    }, { once: true });
    document.execCommand("copy");
  };
}

addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(details => { details.open = true; }));
