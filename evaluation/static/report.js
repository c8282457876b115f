// What the comparison adds to each player: the time to reconstruct, and regions for the next run.

function addDelays(player, delays) {
  const label = Kostal.element("label", "option", player.element.parentNode);
  const box = Object.assign(Kostal.element("input", "", label), { type: "checkbox" }), movies = player.movies;
  label.append(" Delay each movie by its time to reconstruct, as an operator would see it");
  box.onchange = () => {
    const delayed = (movie, i) => ({ ...movie, key: movie, times: movie.times.map(time => time + delays[i]) });
    player.setMovies(box.checked ? movies.map(delayed) : movies);
    player.seek(player.time);
  };
}

// Contrasts have an order, but no times.
function hideTime(player) {
  const show = () => {
    player.slider.value = player.index;
    player.position.textContent = `${player.index + 1} of ${player.times.length}`;
  };
  player.showPosition = show;
  player.speed.remove();
  show();
}

function regionArgument({ name, kind, from, to, radius }, { width, height }) {
  // A line must end within the image.
  const inside = ([x, y]) => [Kostal.clamp(x, 0, width - 1), Kostal.clamp(y, 0, height - 1)];
  const numbers = kind === "disc" ? [...from, radius] : [from, to].flatMap(inside);
  const text = `${name}=${numbers.map(number => Number(number.toFixed(1)))}`;
  return `--region ${/^[\w=,.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`}`;
}

function addRegions(player, regions) {
  const line = Kostal.element("p", "option", player.element.parentNode);
  const hint = Kostal.element("span", "", line), code = Kostal.element("code", "regions", line);
  const show = () => {
    for (const shape of player.shapes) {
      for (let n = 1; !shape.name; n++) {
        if (!player.shapes.some(other => other.name === shape.kind + n)) shape.name = shape.kind + n;
      }
    }
    hint.textContent = player.shapes.length
      ? "To score these regions, run the comparison with: "
      : "Draw a disc with Region, or a line with Ruler, to get its --region argument.";
    code.textContent = player.shapes.map(shape => regionArgument(shape, player.movies[0].frameAt(0))).join(" ");
    player.redraw();
  };
  player.shapes = regions.map(([name, [x, y, ...rest]]) => ({
    name, from: [x, y], ...(rest.length === 1 ? { kind: "disc", radius: rest[0] } : { kind: "line", to: rest }),
  }));
  for (const type of ["shape", "clear"]) player.addEventListener(type, show);
  show();
}

for (const part of document.querySelectorAll(".player")) {
  part.ready.then(({ player, data: { delays, regions } }) => {
    if (!delays) hideTime(player);
    else if (player.times.length > 1) addDelays(player, delays);
    addRegions(player, regions);
  });
}
