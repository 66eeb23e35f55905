const STEP = 100;
const FETCH_AHEAD = 6;
const [filter, status, table, more, ecosystems, index] =
  ["filter", "status", "packages", "more", "ecosystems", "index"].map((id) => document.getElementById(id));
const texts = new Map();
let latest = 0;

const lines = (text) => text.split("\n").slice(0, -1);

// Each file is fetched once, and only when a search gets near it.
function load(path) {
  if (!texts.has(path)) {
    const text = fetch(path).then((answer) => answer.ok ? answer.text() : Promise.reject(new Error(answer.status)));
    texts.set(path, text);
    text.catch(() => texts.delete(path));
  }
  return texts.get(path);
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function row([ecosystem, name, version, bytes, licence]) {
  const cells = document.createElement("tr");
  for (const text of [name, version, ecosystem, licence, size(Number(bytes))]) cells.insertCell().textContent = text;
  return cells;
}

// Registries disagree about case and separators, and so do people.
const patterns = (query) => query.split(/\s+/).filter(Boolean).map((word) =>
  new RegExp(word.replace(/[^a-z0-9\u0080-\uffff]/gi, (mark) => "-_.".includes(mark) ? "[-_.]" : `\\${mark}`), "i"));

async function* matches(words, only) {
  const listed = lines(await load(index.href)).map((line) => line.split("\t"));
  const shards = listed.filter(([, ecosystem]) => !only || ecosystem === only).map(([path]) => path);
  const hasAll = (text) => words.every((word) => word.test(text));
  for (const [at, path] of shards.entries()) {
    shards.slice(at, words.length ? at + FETCH_AHEAD : at).forEach(load);
    const text = await load(path);
    const rows = hasAll(text) ? lines(text).filter(hasAll).map((line) => line.split("\t")) : [];
    yield rows.filter((fields) => hasAll(fields.filter((_, column) => column !== 3).join("\t")));
  }
}

async function show(most) {
  const turn = ++latest;
  const found = [];
  status.textContent = "Searching…";
  try {
    for await (const rows of matches(patterns(filter.value), ecosystems.querySelector("[aria-pressed=true]")?.value)) {
      if (turn !== latest) return;
      if (found.push(...rows) > most) break;
    }
  } catch {
    if (turn !== latest) return;
    table.replaceChildren();
    more.hidden = true;
    status.textContent = "The list could not be read, perhaps because a new release has arrived. Reload this page.";
    return;
  }
  if (turn !== latest) return;
  table.replaceChildren(...found.slice(0, most).map(row));
  more.hidden = found.length <= most;
  status.textContent = found.length > most ? `The first ${most} packages`
    : ["No package here matches.", "1 package"][found.length] ?? `${found.length} packages`;
}

filter.addEventListener("input", () => show(STEP));
more.addEventListener("click", () => show(table.rows.length + 5 * STEP));
for (const button of ecosystems.children) {
  button.addEventListener("click", () => {
    for (const other of ecosystems.children) other.ariaPressed = other === button && other.ariaPressed !== "true";
    show(STEP);
  });
}
show(STEP);
