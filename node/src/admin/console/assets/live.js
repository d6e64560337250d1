// The overview's plots and its table of shards. The node gives counters since its start, and each
// point is the difference between two answers. A hidden tab asks nothing, so the node can sleep.

const INTERVAL_MS = 1000;
const WINDOW_MS = 120_000;
// Answers that are further apart make no point.
const GAP_MS = 5 * INTERVAL_MS;
const MARGIN = { left: 68, right: 4, top: 12, bottom: 22 };

const rate = (counter) => (now, before) =>
  ((now[counter] - before[counter]) * 1000) / (now.uptime_ms - before.uptime_ms);

// Interpolated within its bucket. It is null if nothing was timed.
const quantile = (histogram, share) => (now, before) => {
  const bounds = now[histogram].bounds_seconds;
  const counts = now[histogram].counts.map((count, at) => count - before[histogram].counts[at]);
  let rank = share * counts.reduce((sum, count) => sum + count, 0);
  if (rank <= 0) return null;
  for (const [at, upper] of bounds.entries()) {
    const lower = at === 0 ? 0 : bounds[at - 1];
    if (rank <= counts[at]) return lower + ((upper - lower) * rank) / counts[at];
    rank -= counts[at];
  }
  return bounds.at(-1);
};

// Each unit is a thousand of the one before, and `first` is the size of the first.
const scaled = (first, units) => (value) => {
  let [amount, at] = [value / first, 0];
  while (amount >= 999.5 && at < units.length - 1) [amount, at] = [amount / 1000, at + 1];
  return value === 0 ? "0" : `${Number(amount.toPrecision(3))}${units[at]}`;
};

const latency = (histogram) => ({
  series: { p50: quantile(histogram, 0.5), p99: quantile(histogram, 0.99) },
  format: scaled(1e-6, [" µs", " ms", " s"]),
  leastTop: 1e-3,
});

const PLOTS = {
  bytes: {
    series: { produced: rate("produced_bytes"), fetched: rate("fetched_bytes") },
    format: scaled(1, [" B/s", " kB/s", " MB/s", " GB/s"]),
    leastTop: 1000,
  },
  records: {
    series: { records: rate("produced_records") },
    format: scaled(1, ["/s", "k/s", "M/s"]),
    leastTop: 10,
  },
  produce: latency("produce_latency"),
  sync: latency("sync_latency"),
};

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (name, attributes, ...children) =>
  filled(document.createElement(name), attributes, children);

const shape = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

// The least round number that is not below the value. Its half is round too.
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

// Each pair of neighbouring answers, as [now, before].
const steps = (pulses) => pulses.slice(1).map((now, at) => [now, pulses[at]]);

function drawPlot(figure, pulses) {
  const { series, format, leastTop } = PLOTS[figure.dataset.plot];
  const lines = Object.entries(series).map(([name, measure]) => ({
    name,
    points: steps(pulses).map(([now, before]) => ({
      age: pulses.at(-1).uptime_ms - now.uptime_ms,
      value: now.uptime_ms - before.uptime_ms > GAP_MS ? null : measure(now, before),
    })),
  }));
  const values = lines.flatMap(({ points }) => points.map(({ value }) => value ?? 0));
  const top = roundedUp(Math.max(leastTop, ...values));

  const svg = figure.querySelector("svg");
  const { width, height } = svg.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (age) => right - (age / WINDOW_MS) * (right - MARGIN.left);
  const y = (value) => bottom - (value / top) * (bottom - MARGIN.top);
  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const times = [[WINDOW_MS, "start"], [WINDOW_MS / 2, "middle"], [0, "end"]].map(([age, anchor]) => {
    const label = age === 0 ? "now" : `${age / 1000} s ago`;
    return shape("text", { x: x(age), y: height - 4, "text-anchor": anchor }, label);
  });
  const paths = lines.map(({ points }, index) => {
    const moves = points.map(({ age, value }, at) => {
      if (value === null) return "";
      const place = `${x(age).toFixed(1)},${y(value).toFixed(1)}`;
      // A line of no length shows a lone point as a dot.
      return at > 0 && points[at - 1].value !== null ? `L${place}` : `M${place}h0`;
    });
    return shape("path", { class: `series-${index}`, d: moves.join("") });
  });
  svg.replaceChildren(...grid, ...times, ...paths);

  const legend = lines.map(({ name, points }, index) => {
    const latest = points.at(-1)?.value ?? null;
    const shown = element("b", {}, latest === null ? "–" : format(latest));
    return element("span", { class: `series-${index}` }, `${name} `, shown);
  });
  figure.querySelector(".legend").replaceChildren(...legend);
}

function busyCell(index, now, before) {
  if (!before?.shards[index]) return element("td", { class: "quiet" }, "–");
  const busyMs = 1000 * (now.shards[index].busy_seconds - before.shards[index].busy_seconds);
  const share = Math.min(1, Math.max(0, busyMs / (now.uptime_ms - before.uptime_ms)));
  const [percent, fill] = [`${Math.round(100 * share)}%`, element("span", {})];
  fill.style.width = percent;
  return element("td", {}, element("span", { class: "bar" }, fill), percent);
}

function drawShards([now, before]) {
  const number = (value) => element("td", { class: "number" }, `${value}`);
  const rows = now.shards.map((shard, index) => {
    const [tone, state] = shard.is_answering ? ["good", "running"] : ["bad", "not answering"];
    return element(
      "tr",
      {},
      element("td", {}, `${index}`),
      element("td", {}, element("span", { class: `badge ${tone}` }, state)),
      number(shard.cpu),
      busyCell(index, now, before),
      ...[shard.connections, shard.replicas, shard.stalls].map(number),
    );
  });
  document.querySelector("#shards tbody").replaceChildren(...rows);
}

function draw(pulses) {
  for (const figure of document.querySelectorAll("[data-plot]")) drawPlot(figure, pulses);
  if (pulses.length > 0) drawShards(pulses.slice(-2).reverse());
}

function tell(message) {
  const silence = document.querySelector("#silence");
  silence.textContent = message;
  silence.hidden = message === "";
}

// Answers that are close in time may be the same one. After a restart the counters begin again, so
// the earlier answers go.
function withPulse(pulses, pulse) {
  const last = pulses.at(-1);
  if (pulse.uptime_ms === last?.uptime_ms) return pulses;
  const counters = ["uptime_ms", "produced_records", "produced_bytes", "fetched_bytes"];
  const isRestarted = last && counters.some((name) => pulse[name] < last[name]);
  const recent = pulses.filter(({ uptime_ms }) => pulse.uptime_ms - uptime_ms <= WINDOW_MS);
  return isRestarted ? [pulse] : [...recent, pulse];
}

async function watch() {
  let pulses = [];
  draw(pulses);
  window.addEventListener("resize", () => draw(pulses));
  for (;;) {
    if (!document.hidden) {
      const response = await fetch("pulse").catch(() => null);
      if (response?.status === 403) return tell("Your session or your right has ended. Reload the page.");
      const pulse = response?.ok ? await response.json().catch(() => null) : null;
      tell(pulse ? "" : "The node does not answer.");
      if (pulse) pulses = withPulse(pulses, pulse);
      draw(pulses);
    }
    await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
  }
}

watch();
