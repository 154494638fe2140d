// Search finds a phrase in any case, and across line breaks.

const CONTEXT = 90;

function phrase(query = "") {
  const words = query.trim().split(/\s+/);
  const spellings = words.map((word) => [...word].map(anySpelling).join(""));
  return words[0] ? new RegExp(`(${spellings.join("(?:\\s|\\\\[nrt])+")})`, "iu") : null;
}

// JSON in the middle of a prompt keeps its escapes, and is found all the same.
function anySpelling(character) {
  if (character === '"') return '\\\\?"';
  if (character <= "~") return character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  const unit = (each) => "\\\\u" + each.charCodeAt(0).toString(16).padStart(4, "0");
  const cases = [character.toLowerCase(), character.toUpperCase()];
  return `(?:${character}|${cases.map((each) => each.split("").map(unit).join("")).join("|")})`;
}

function highlighted(text, pattern) {
  if (!pattern) return text;
  return text.split(pattern).map((piece, index) => (index % 2 ? el("mark", {}, piece) : piece));
}

const labelled = ({ label, text }) => (label ? `${label} ${text}` : text);

function excerpt(text, pattern) {
  const match = pattern.exec(text);
  const start = between(text, Math.max(0, match.index - CONTEXT));
  const end = between(text, match.index + match[0].length + 2 * CONTEXT);
  return highlighted(
    (start ? "…" : "") + text.slice(start, end) + (end < text.length ? "…" : ""),
    pattern,
  );
}

function hitsIn(cassette, pattern, matching) {
  const name = [cassette.name, cassette.source].find((text) => pattern.test(text));
  const hits = name ? [{ where: "name", text: name }] : [];
  const seen = new Set();
  for (const [view, calls] of [
    ["", cassette.calls],
    ["new", cassette.new?.calls ?? []],
  ]) {
    calls.forEach((call, index) => {
      const hit = (role, text) =>
        hits.push({
          where: `${view && ".new "}#${index + 1} ${role}`,
          text,
          view,
          call: index + 1,
        });
      const facts = [call.title, call.phase, call.endpoint, call.failure].find(
        (text) => text && pattern.test(text),
      );
      if (facts) hit("call", facts);
      for (const id of [...call.sent, ...call.answer, ...call.settings]) {
        // Settings come with every call, and a `.new` says much of the old one again.
        const isRepeat = seen.has(id) && (view || call.settings.includes(id));
        if (!matching.has(id) || isRepeat) continue;
        seen.add(id);
        hit(report.blocks[id].role, matching.get(id));
      }
    });
  }
  return hits;
}

function cassettesWith(pattern) {
  const matching = new Map();
  report.blocks.forEach((block, id) => {
    const text = labelled(block);
    if (pattern.test(text)) matching.set(id, text);
  });
  return report.cassettes
    .map((cassette) => ({ name: cassette.name, hits: hitsIn(cassette, pattern, matching) }))
    .filter(({ hits }) => hits.length);
}

function results(query) {
  const pattern = phrase(query);
  const found = cassettesWith(pattern);
  const count = found.reduce((sum, { hits }) => sum + hits.length, 0);

  const draw = ({ name, hits }) => {
    const card = el("section.hits.card", {}, el("h2", {}, name));
    const drawHit = ({ where, text, view, call }) =>
      el(
        "div",
        {},
        el(
          "a.block.stop",
          { href: link({ cassette: name, view, call, q: query }) },
          el("span.role", {}, where),
          el("span.text", {}, excerpt(text, pattern)),
        ),
      );
    return el("div", {}, card, inBatches(card, hits, drawHit, found.length > 1 ? 6 : 50));
  };
  const list = el("div");
  const title = count
    ? `${counted(count, "hit")} in ${counted(found.length, "cassette")}`
    : "No hits";
  return [
    el("h1", {}, title, el("span.quiet", {}, ` for “${query}”`)),
    list,
    inBatches(list, found, draw, 25),
  ];
}
