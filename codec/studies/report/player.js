const FADE_S = 0.005; // time constant of the cross-fade, which prevents a click when the version changes

function decodeBase64(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  return bytes;
}

const decodeClip = (base64, rate_hz) => new OfflineAudioContext(1, 1, rate_hz).decodeAudioData(decodeBase64(base64).buffer);

/** Plays one of several versions of a recording, and switches between them at the current position. */
class Player {
  #contexts = {}; // by sample rate, since an AudioContext resamples other rates with poor quality
  #context;
  #rate_hz;
  #getBuffer;
  #playback = null; // the running source node, its gain, and the context time of position 0
  #requestId = 0;
  #seekPosition_s = 0;
  isPlaying = false;
  version = 0;
  excerpts = [];

  constructor(onChange, onError) {
    Object.assign(this, { onChange, onError });
  }

  /** Each of `excerpts` lists one clip per version. `getBuffer` maps a clip to its AudioBuffer. */
  load(excerpts, getBuffer, rate_hz) {
    const position_s = this.position;
    this.excerpts = excerpts.toSorted((a, b) => b.end_s - a.end_s || a.start_s - b.start_s);
    [this.#getBuffer, this.#rate_hz] = [getBuffer, rate_hz];
    this.seek(position_s);
  }

  /** Of the excerpts that contain the position, the one that ends last. If undefined, nothing plays. */
  get currentExcerpt() {
    return this.excerpts.find(({ start_s, end_s }) => start_s <= this.#seekPosition_s && this.#seekPosition_s < end_s);
  }

  findNextExcerptStart(after_s) {
    const starts = this.excerpts.map(({ start_s }) => start_s).filter((start_s) => start_s > after_s);
    return starts.length ? Math.min(...starts) : undefined;
  }

  /** In seconds from the start of the recording. */
  get position() {
    if (!this.#playback) return this.#seekPosition_s;
    return this.#context.currentTime - this.#playback.origin_s;
  }

  seek(position_s) {
    this.#stopPlayback();
    this.#seekPosition_s = position_s;
    this.isPlaying &&= Boolean(this.currentExcerpt);
    this.#updatePlayback();
  }

  selectVersion(version) {
    this.version = version;
    this.#updatePlayback();
  }

  togglePlayback() {
    this.isPlaying = !this.isPlaying;
    this.seek(this.position);
  }

  #stopPlayback() {
    if (!this.#playback) return;
    const { source, gain } = this.#playback;
    source.onended = null;
    gain.setTargetAtTime(0, this.#context.currentTime, FADE_S);
    source.stop(this.#context.currentTime + 10 * FADE_S);
    this.#playback = null;
  }

  /** The previous version continues until the selected one is decoded. */
  async #updatePlayback() {
    const requestId = ++this.#requestId;
    this.onChange();
    if (!this.isPlaying) return;
    try {
      this.#context = this.#contexts[this.#rate_hz] ??= new AudioContext({ sampleRate: this.#rate_hz });
      const buffer = await this.#getBuffer(this.currentExcerpt.clips[this.version]);
      await this.#context.resume();
      if (requestId === this.#requestId) this.#startPlayback(buffer);
    } catch (error) {
      if (requestId === this.#requestId) this.togglePlayback();
      this.onError(error);
    }
  }

  #startPlayback(buffer) {
    const { start_s } = this.currentExcerpt;
    const now_s = this.#context.currentTime;
    const position_s = this.#playback ? now_s - this.#playback.origin_s : this.#seekPosition_s;
    this.#stopPlayback();
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    const gainNode = new GainNode(this.#context, { gain: 0 });
    gainNode.gain.setTargetAtTime(1, now_s, FADE_S);
    source.connect(gainNode).connect(this.#context.destination);
    source.onended = () => {
      this.isPlaying = false;
      this.seek(start_s);
    };
    source.start(now_s, Math.max(position_s - start_s, 0));
    this.#playback = { source, gain: gainNode.gain, origin_s: now_s - position_s };
  }
}
