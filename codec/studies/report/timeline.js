// The timeline of one recording at one setting: its lanes, its time scale and its playhead.
const MIN_SPAN_S = 0.5;

// `start` and `span` are the visible interval, and `duration` the recording's, in seconds. `width` is in CSS pixels.
const scale = {
  start: 0,
  span: 1,
  duration: 1,
  width: 1,
  toX: (time_s) => ((time_s - scale.start) / scale.span) * scale.width,
  toTime: (x) => scale.start + (Math.max(x, 0) / scale.width) * scale.span,
  get hasMinutes() {
    return scale.duration >= 120;
  },
};
const player = new Player(renderPosition, (error) => {
  getById("audio-error").textContent = `This browser cannot play the audio: ${error.message}`;
});
const playhead = createElement("div", { id: "playhead" });
const bufferCache = new Map(); // the decoded clips, by key
let [lanes, readouts] = [[], []];
let recording, view, animationFrameId;

function drawTimeline() {
  scale.width = lanes[0].canvas.clientWidth;
  for (const { canvas, height, draw } of lanes) {
    Object.assign(canvas, { width: scale.width * devicePixelRatio, height: height * devicePixelRatio });
    const context = Object.assign(canvas.getContext("2d"), { height });
    context.scale(devicePixelRatio, devicePixelRatio);
    draw(context, scale);
  }
  const maxStart_s = scale.duration - scale.span;
  Object.assign(getById("pan"), { hidden: maxStart_s <= 0, max: maxStart_s, value: scale.start });
  renderPosition();
}

function setViewport(start_s, span_s) {
  scale.span = span_s;
  scale.start = Math.max(Math.min(start_s, scale.duration - span_s), 0);
  drawTimeline();
}

const clampSpan = (span_s) => Math.min(Math.max(span_s, MIN_SPAN_S), scale.duration);
const isVisible = (time_s) => time_s >= scale.start && time_s <= scale.start + scale.span;

/** Multiplies the visible span by `factor`. The time `pivot_s` keeps its x coordinate. */
function zoomViewport(factor, pivot_s = isVisible(player.position) ? player.position : scale.start + scale.span / 2) {
  const span_s = clampSpan(scale.span * factor);
  setViewport(pivot_s - ((pivot_s - scale.start) * span_s) / scale.span, span_s);
}

function seekTo(time_s) {
  player.seek(Math.min(Math.max(time_s, 0), scale.duration));
  if (!isVisible(player.position)) setViewport(player.position - scale.span / 2, scale.span);
}

const seekBy = (offset_s) => seekTo(player.position + offset_s);

function renderPosition() {
  const position_s = Math.min(player.position, scale.duration);
  const times = [position_s, scale.duration].map((time_s) => formatTime(time_s, 2, scale.hasMinutes));
  getById("position").value = times.join(" / ") + (scale.hasMinutes ? "" : " s");
  getById("play").textContent = player.isPlaying ? "Pause" : "Play";
  getById("play").disabled = !player.currentExcerpt;
  getById("next-audio").hidden = Boolean(player.currentExcerpt) || !player.excerpts.length;
  const note = getAudioNote();
  if (note !== getById("audio-note").textContent) getById("audio-note").textContent = note;
  for (const { output, curve, digits } of readouts) output.value = curve.formatValueAt(position_s, digits);
  const hasLeftViewport = player.isPlaying && !playhead.hidden && !isVisible(position_s);
  playhead.hidden = !isVisible(position_s);
  playhead.style.left = `calc(var(--name-width) + ${scale.toX(position_s)}px)`;
  cancelAnimationFrame(animationFrameId);
  if (hasLeftViewport) setViewport(position_s, scale.span);
  else if (player.isPlaying) animationFrameId = requestAnimationFrame(renderPosition);
}

/** If `version` is given, the lane has a radio button that selects that version in the player. */
function addLane(name, height, draw, legendItems, version) {
  const canvas = createElement("canvas", { onclick: (event) => player.seek(scale.toTime(event.offsetX)) });
  canvas.style.height = `${height}px`;
  canvas.onwheel = (event) => {
    if (event.ctrlKey || event.metaKey) zoomViewport(1.003 ** event.deltaY, scale.toTime(event.offsetX));
    else if (event.deltaX) setViewport(scale.start + (event.deltaX / scale.width) * scale.span, scale.span);
    else return;
    event.preventDefault();
  };
  const label = createElement("label", { className: "name" }, name);
  if (version !== undefined) {
    const properties = { checked: version === player.version, onchange: () => player.selectVersion(version) };
    label.prepend(createElement("input", { type: "radio", name: "version", ...properties }));
  }
  getById("lanes").append(label, canvas, createElement("div", { className: "legend" }, ...legendItems));
  lanes.push({ canvas, height, draw });
}

/** Returns a legend item that shows the value of `curve` at the playhead. */
function addReadout(curve, name, colour, digits) {
  const [swatch, output] = [createElement("i"), createElement("output", { ariaLive: "off" })];
  swatch.style.background = colour;
  readouts.push({ output, curve, digits });
  const title = `${name}: drawn from ${curve.low} to ${curve.high}`;
  return createElement("div", { title }, swatch, createElement("span", {}, name), output);
}

function addDeciderLane(data, version, view) {
  const lane = { scores: data.scores.map((score) => new Curve(score, view.column_s)) };
  for (const key of ["acelp", "bits", "transition_bits"]) lane[key] = new Curve(data[key], view.column_s);
  const scoreReadouts = lane.scores.map((score, k) => addReadout(score, score.name, getScoreColour(lane.scores, k), score.high > 1 ? 1 : 2));
  const rateReadout = addReadout(lane.bits, `kbit/s, 0 to ${+lane.bits.high.toFixed(1)}`, "#c8c8c8", 1);
  const legendItems = [createElement("div"), ...scoreReadouts, rateReadout];
  const passages = view.passages.filter((passage) => passage.decider === data.name);
  const height = MODE_HEIGHT_PX + 2 + getScoresHeight(lane.scores) + BIT_RATE_HEIGHT_PX;
  addLane(data.name, height, (context, scale) => drawDecider(context, scale, lane, passages), legendItems, version);
}

function getAudioNote() {
  if (!player.excerpts.length) return "To keep the page small, it has no audio for this recording.";
  if (!player.currentExcerpt) return "To keep the page small, it has audio only where the spectrogram is not faded.";
  return player.currentExcerpt.is_lossless ? "The audio is lossless." : "To keep the page small, this audio is compressed with Vorbis.";
}

function showPassage({ start_s, end_s, decider }) {
  const span_s = clampSpan(Math.max(3 * (end_s - start_s), 6));
  queryAll("#lanes input")[1 + view.lanes.findIndex((lane) => lane.name === decider)].click();
  player.seek(start_s);
  setViewport((start_s + end_s - span_s) / 2, span_s);
}

function getClipBuffer(key) {
  if (!bufferCache.has(key)) bufferCache.set(key, decodeClip(recording.clips[key], recording.rate_hz));
  return bufferCache.get(key);
}

function showView(settingIndex) {
  const { tiles, labels, bandwidth_khz } = recording;
  const excerpts = recording.excerpts.map((excerpt) => ({ ...excerpt, clips: excerpt.clips[settingIndex] }));
  view = recording.views[settingIndex];
  [lanes, readouts] = [[], []];
  getById("lanes").replaceChildren(playhead);
  const tickLabels = [`${+bandwidth_khz.toFixed(1)} kHz`, `${+(bandwidth_khz / 2).toFixed(1)}`, "0"];
  const frequencyTicks = tickLabels.map((text) => createElement("div", { className: "tick" }, text));
  addLane("original", 150, (context, scale) => drawSpectrogram(context, scale, tiles, excerpts), frequencyTicks, 0);
  if (labels.length) addLane("labels", MODE_HEIGHT_PX, (context, scale) => drawLabels(context, scale, labels), []);
  view.lanes.forEach((lane, n) => addDeciderLane(lane, n + 1, view));
  addLane("", 20, drawTimeAxis, [createElement("div"), createElement("div", {}, scale.hasMinutes ? "minutes" : "seconds")]);
  const buttons = view.passages.map((passage) => {
    const text = `${passage.decider} ${formatTime(passage.start_s, 1, scale.hasMinutes)}`;
    return createElement("button", { onclick: () => showPassage(passage) }, text);
  });
  getById("passages").replaceChildren(buttons.length ? "Costliest, in yellow:" : "", ...buttons);
  for (const key of bufferCache.keys()) if (!excerpts.some(({ clips }) => clips.includes(key))) bufferCache.delete(key);
  player.load(excerpts, getClipBuffer, recording.rate_hz);
  drawTimeline();
}

function loadRecording(data) {
  recording = data;
  for (const tile of recording.tiles) {
    tile.image = createElement("img", { onload: drawTimeline, src: `data:image/jpeg;base64,${tile.jpeg}` });
  }
  Object.assign(scale, { start: 0, span: recording.duration_s, duration: recording.duration_s });
}

getById("play").onclick = () => player.togglePlayback();
getById("next-audio").onclick = () => {
  seekTo(player.findNextExcerptStart(player.position) ?? player.findNextExcerptStart(-1));
  getById("play").focus();
};
getById("zoom-in").onclick = () => zoomViewport(1 / 2);
getById("zoom-out").onclick = () => zoomViewport(2);
getById("zoom-all").onclick = () => setViewport(0, scale.duration);
getById("pan").oninput = (event) => setViewport(event.target.valueAsNumber, scale.span);
