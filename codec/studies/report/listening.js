// Blind tests on lossless excerpts. The DOM does not identify the stimuli until a test ends.
const MAX_ITEM_S = 12;
const ANCHOR_CUTOFF_HZ = 3500;
const ANCHOR_HALF_LENGTH_S = 0.004; // of the anchor's FIR filter
const RESULT_COLUMNS = ["test", "number", "listener", "file", "setting", "start_s", "end_s", "trial",
  "a", "b", "x", "answer", "correct", "p_value", "version", "place", "rating"];

/** One-sided binomial test: the probability of at least `correctCount` correct answers by guessing. */
function computePValue(correctCount, trialCount) {
  let [combinations, sum] = [1, 0];
  for (let errorCount = 0; errorCount <= trialCount - correctCount; errorCount++) {
    sum += combinations;
    combinations *= (trialCount - errorCount) / (errorCount + 1);
  }
  return sum / 2 ** trialCount;
}

function toShuffled(items) {
  const remaining = [...items];
  return items.map(() => remaining.splice(Math.floor(Math.random() * remaining.length), 1)[0]);
}

/** A zero-phase windowed sinc, so that the anchor stays time-aligned with the other stimuli. */
function applyLowPass(samples, rate_hz) {
  const halfLength = Math.round(ANCHOR_HALF_LENGTH_S * rate_hz);
  const taps = Float32Array.from({ length: 2 * halfLength + 1 }, (_, k) => {
    const [n, cutoff] = [k - halfLength, (2 * ANCHOR_CUTOFF_HZ) / rate_hz];
    const sinc = n ? Math.sin(Math.PI * cutoff * n) / (Math.PI * n) : cutoff;
    return sinc * Math.cos((Math.PI * n) / (2 * halfLength + 2)) ** 2;
  });
  const padded = new Float32Array(samples.length + taps.length);
  padded.set(samples, halfLength);
  return samples.map((_, n) => {
    let sum = 0;
    for (let k = 0; k < taps.length; k++) sum += taps[k] * padded[n + k];
    return sum;
  });
}

/** Quotes a string, and escapes a leading character that a spreadsheet would evaluate as a formula. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

/** The dialog for ABX and MUSHRA-style tests. A test item is at most MAX_ITEM_S of an excerpt. */
class ListeningTest {
  #results = [];
  #testCount = 0;
  #isSaved = true;
  #buttons = []; // indexed by their digit key
  #player = new Player(() => this.#updateButtons(), (error) => this.#showStatus(error.message));

  constructor() {
    const createHandler = (runTest) => () => runTest.call(this).catch((error) => this.#showStatus(error.message));
    getById("start-abx").onclick = createHandler(this.#runAbxTest);
    getById("start-rating").onclick = createHandler(this.#runRatingTest);
    getById("save-results").onclick = () => this.#saveResults();
    getById("close-listening").onclick = () => getById("listening").close();
    getById("listening").onclose = () => this.#showPanel("set-up");
    addEventListener("beforeunload", (event) => this.#isSaved || event.preventDefault());
  }

  /** `source` has `file`, `setting`, the versions' `names`, `excerpts`, `clips` and `rate_hz`. Preselects the item at `position_s`. */
  open(source, position_s) {
    this.source = source;
    this.items = source.excerpts.filter((excerpt) => excerpt.is_lossless).flatMap((excerpt) => {
      const count = Math.ceil((excerpt.end_s - excerpt.start_s) / MAX_ITEM_S);
      const getBoundary = (n) => excerpt.start_s + (n * (excerpt.end_s - excerpt.start_s)) / count;
      return Array.from({ length: count }, (_, n) => ({ excerpt, start_s: getBoundary(n), end_s: getBoundary(n + 1) }));
    });
    const setOptions = (id, labels, selectedIndex) =>
      getById(id).replaceChildren(...labels.map((label, n) => new Option(label, n, false, n === selectedIndex)));
    const itemLabels = this.items.map(({ start_s, end_s }) => `${start_s.toFixed(1)} to ${end_s.toFixed(1)} s`);
    setOptions("test-item", itemLabels, this.items.findLastIndex(({ start_s }) => start_s <= position_s));
    const referenceIndex = source.names.indexOf("closed-loop");
    setOptions("version-a", source.names, 1);
    setOptions("version-b", source.names, referenceIndex > 1 ? referenceIndex : 0);
    getById("listening-subtitle").textContent = `${source.file}, at ${source.setting}`;
    this.#showPanel("set-up");
    getById("set-up").hidden = !itemLabels.length;
    if (!itemLabels.length) this.#showStatus("The page's size limit left no lossless audio of this recording. Make a report on it alone.");
    getById("listening").showModal();
  }

  handleDigit(digit) {
    this.#buttons[digit]?.click();
  }

  #showPanel(panelId) {
    for (const id of ["set-up", "abx", "rating"]) getById(id).hidden = id !== panelId;
    this.#buttons = [];
    this.#player.load([]);
    this.#showStatus();
  }

  #showStatus(...content) {
    getById("test-status").replaceChildren(...content);
  }

  /** Returns the channels of each of `versions`. All are decoded in advance, so that latency identifies none. */
  async #decodeVersions(versions) {
    const { excerpt, start_s, end_s } = (this.item = this.items[getById("test-item").value]);
    const { clips, rate_hz } = this.source;
    const [start, end] = [start_s, end_s].map((time_s) => Math.round((time_s - excerpt.start_s) * rate_hz));
    const buffers = await Promise.all(versions.map((n) => decodeClip(clips[excerpt.clips[n]], rate_hz)));
    return buffers.map((buffer) => Array.from({ length: buffer.numberOfChannels }, (_, n) => buffer.getChannelData(n).slice(start, end)));
  }

  /** Loads `stimuli` and returns a play button for each. A second click on the playing one pauses it. */
  #createStimulusButtons(stimuli, labels, onPlay) {
    const sampleRate = this.source.rate_hz;
    const buffers = stimuli.map((channels) => {
      const buffer = new AudioBuffer({ length: channels[0].length, numberOfChannels: channels.length, sampleRate });
      channels.forEach((samples, n) => buffer.copyToChannel(samples, n));
      return buffer;
    });
    this.#buttons = [];
    this.#player.load([]);
    this.#player.load([{ start_s: 0, end_s: buffers[0].duration, clips: buffers }], (buffer) => buffer, sampleRate);
    this.#player.seek(0);
    return labels.map((label, version) => {
      const onclick = () => {
        const shouldToggle = !this.#player.isPlaying || this.#player.version === version;
        this.#player.selectVersion(version);
        if (shouldToggle) this.#player.togglePlayback();
        onPlay(version);
      };
      return Object.assign(createElement("button", { className: "stimulus", ariaPressed: "false", onclick }, label), { version });
    });
  }

  #updateButtons() {
    this.#buttons.forEach((button) => (button.ariaPressed = this.#player.isPlaying && this.#player.version === button.version));
  }

  async #runAbxTest() {
    const versions = ["version-a", "version-b"].map((id) => Number(getById(id).value));
    const [stimuli, names] = [await this.#decodeVersions(versions), versions.map((n) => this.source.names[n])];
    if (stimuli[0].every((samples, k) => samples.every((sample, n) => sample === stimuli[1][k][n]))) {
      return this.#showStatus("These two are the same in this excerpt, sample for sample. Choose others.");
    }
    this.#showPanel("abx");
    const [trialCount, rows, answerButtons] = [Number(getById("trials").value), [], [getById("x-is-a"), getById("x-is-b")]];
    const enableAnswers = (isEnabled) => answerButtons.forEach((button) => (button.disabled = !isEnabled));
    for (let trial = 1; trial <= trialCount; trial++) {
      const x = Math.floor(2 * Math.random());
      const buttons = this.#createStimulusButtons([...stimuli, stimuli[x]], ["A", "B", "X"], (index) => index === 2 && enableAnswers(true));
      buttons.forEach((button, n) => (this.#buttons[n + 1] = button));
      getById("abx-stimuli").replaceChildren(...buttons);
      getById("trial").textContent = `Trial ${trial} of ${trialCount}`;
      enableAnswers(false);
      buttons[0].focus();
      const answer = await new Promise((resolve) => answerButtons.forEach((button, n) => (button.onclick = () => resolve(n))));
      rows.push({ trial, a: names[0], b: names[1], x: "AB"[x], answer: "AB"[answer], correct: Number(answer === x) });
    }
    const correctCount = rows.filter((row) => row.correct).length;
    const p_value = computePValue(correctCount, trialCount);
    const conclusion = p_value < 0.05 ? "Guessing would rarely do so well." : "That does not show an audible difference.";
    this.#recordResults("abx", rows.map((row) => ({ ...row, p_value })));
    this.#showStatus(`${names.join(" against ")}: ${correctCount} of ${trialCount} correct, p = ${p_value.toPrecision(2)}. ${conclusion}`);
  }

  async #runRatingTest() {
    const [original, ...decoded] = await this.#decodeVersions([...this.source.names.keys()]);
    const conditions = toShuffled([
      { version: "hidden reference", channels: original },
      { version: "3.5 kHz anchor", channels: original.map((samples) => applyLowPass(samples, this.source.rate_hz)) },
      ...decoded.map((channels, n) => ({ version: this.source.names[n + 1], channels })),
    ]);
    this.#showPanel("rating");
    const ratedIndices = new Set();
    const sliders = conditions.map((_, n) => createElement("input", { type: "range", disabled: true, ariaLabel: `Rating of ${n + 1}` }));
    const labels = ["Reference", ...conditions.map((_, n) => `${n + 1}`)];
    const stimuli = [original, ...conditions.map((condition) => condition.channels)];
    const buttons = this.#createStimulusButtons(stimuli, labels, (index) => index && (sliders[index - 1].disabled = false));
    this.#buttons = buttons;
    getById("reference").replaceChildren(buttons[0]);
    getById("ratings").replaceChildren(...sliders.map((slider, n) => {
      const output = createElement("output", {}, "–");
      slider.oninput = slider.onclick = () => {
        output.value = slider.value;
        getById("finish-rating").disabled = ratedIndices.add(n).size < conditions.length;
      };
      return createElement("div", { className: "rating-row" }, buttons[n + 1], slider, output);
    }));
    getById("finish-rating").disabled = true;
    buttons[0].focus();
    await new Promise((resolve) => (getById("finish-rating").onclick = resolve));
    const rows = conditions.map(({ version }, n) => ({ version, place: n + 1, rating: sliders[n].valueAsNumber }));
    this.#recordResults("mushra", rows);
    const rankedRows = rows.toSorted((a, b) => b.rating - a.rating);
    const hasMissedReference = rows.some((row) => row.version === "hidden reference" && row.rating < 90);
    this.#showStatus(
      createElement("ol", {}, ...rankedRows.map((row) => createElement("li", {}, `${row.version}: ${row.rating}`))),
      hasMissedReference ? "The hidden reference was rated under 90, so these ratings are unreliable." : "",
    );
  }

  #recordResults(test, rows) {
    const { file, setting } = this.source;
    const [start_s, end_s] = [this.item.start_s, this.item.end_s].map((time_s) => Number(time_s.toFixed(3)));
    const commonColumns = { test, number: ++this.#testCount, listener: getById("listener").value, file, setting, start_s, end_s };
    this.#results.push(...rows.map((row) => ({ ...commonColumns, ...row })));
    this.#isSaved = getById("save-results").disabled = false;
    this.#showPanel("set-up");
    getById("save-results").focus();
  }

  #saveResults() {
    const lines = this.#results.map((row) => RESULT_COLUMNS.map((column) => formatCsvCell(row[column])));
    const text = [RESULT_COLUMNS, ...lines].map((cells) => `${cells.join(",")}\n`).join("");
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    createElement("a", { href, download: "listening.csv" }).click();
    this.#isSaved = true;
  }
}
