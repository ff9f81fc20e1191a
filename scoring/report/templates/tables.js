"use strict";
// Tables that filter and sort. Every value reaches the page through textContent, so none can become markup.
const ROWS_AT_FIRST = 20;
const SHORT = {
  production_champion_frozen_at_preregistration: "champion",
  strongest_simple_baseline_selected_on_training_only: "strongest_simple",
};

function add(parent, tag, text, properties) {
  const element = Object.assign(document.createElement(tag), properties);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function shown(value) {
  if (value === null) return "–";
  if (typeof value !== "number") return Object.hasOwn(SHORT, value) ? SHORT[value] : value;
  const isExtreme = value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9);
  const text = isExtreme ? value.toExponential(3) : (value + 0).toLocaleString("en", { maximumFractionDigits: 8 });
  return text.replace(/^-/, "−");
}

function label(name, value) {
  if (!name.startsWith("horizon")) return shown(value);
  return value === null ? "all horizons" : name === "horizon" ? `horizon\u00a0${value}` : `${value}\u00a0h`;
}

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function explore(root) {
  const columns = await unpack(root.dataset.rows);
  const filtered = root.dataset.filters.split(" ");
  // What names a row shares one cell, which stays in view while the others scroll.
  const naming = filtered.filter((name) => name !== "status");
  const names = Object.keys(columns).filter((name) => !naming.includes(name));
  if (!names.length) return;
  const everyRow = columns[names[0]].map((_, row) => row);
  const styleOf = Object.fromEntries(names.map((name) => [name, columns[name].some((x) => typeof x === "string") ? "" : "n"]));
  const wanted = new Map();
  let order = null;
  let most = ROWS_AT_FIRST;

  const filters = add(root, "div", undefined, { className: "filters" });
  for (const name of filtered) {
    const select = add(add(filters, "label", name.replaceAll("_", " ")), "select", undefined, { name });
    const values = [...new Set(columns[name])];
    add(select, "option", "Any");
    for (const value of values) add(select, "option", shown(value));
    select.onchange = () => {
      select.selectedIndex ? wanted.set(name, values[select.selectedIndex - 1]) : wanted.delete(name);
      most = ROWS_AT_FIRST;
      draw();
    };
  }

  const table = add(add(root, "div", undefined, { className: "scroll", tabIndex: 0 }), "table");
  const head = add(add(table, "thead"), "tr");
  add(head, "th", naming.join(" · ").replace("_hours", ""));
  for (const name of names) {
    const cell = add(head, "th", undefined, { className: styleOf[name] });
    add(cell, "span", name.replaceAll("_", " ")); // for paper, where a repeated heading loses its button
    add(cell, "button", name.replaceAll("_", " ")).onclick = () => {
      order = { name, sign: order?.name === name ? -order.sign : 1 };
      for (const other of head.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
      draw();
    };
  }
  const body = add(table, "tbody");
  const foot = add(root, "p", undefined, { className: "pager" });
  const count = add(foot, "output");
  const more = add(foot, "button", "Show more");
  more.onclick = () => {
    most *= 5;
    draw();
  };

  function compare(a, b) {
    const [x, y] = [columns[order.name][a], columns[order.name][b]];
    return (x === null) - (y === null) || order.sign * ((x > y) - (x < y)); // undefined numbers go last
  }

  function draw() {
    const rows = everyRow.filter((row) => [...wanted].every(([name, value]) => columns[name][row] === value));
    if (order) rows.sort(compare);
    body.replaceChildren();
    for (const row of rows.slice(0, most)) {
      const line = add(body, "tr");
      add(line, "th", naming.map((name) => label(name, columns[name][row])).join(" · "), { scope: "row" });
      for (const name of names) add(line, "td", shown(columns[name][row]), { className: styleOf[name] });
    }
    count.textContent = `Showing ${shown(Math.min(most, rows.length))} of ${shown(rows.length)} rows`;
    more.hidden = rows.length <= most;
  }
  draw();
}

function openTarget() {
  document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
}

document.querySelectorAll(".explorer").forEach(explore);
addEventListener("hashchange", openTarget);
openTarget();
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
