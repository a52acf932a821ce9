// The selection and the keyboard shortcuts. The URL fragment stores the selection, so Back and a reload restore it.
const listeningTest = new ListeningTest();
const [recordingSelect, settingSelect] = [getById("recording"), getById("setting")];

function showSetting() {
  const index = settingSelect.selectedIndex;
  for (const section of queryAll("[data-setting]")) section.hidden = Number(section.dataset.setting) !== index;
  if (recording) showView(index);
  history.replaceState(null, "", `#${recordingSelect.selectedIndex + 1},${index + 1}`);
  layOutTables();
}

function showRecording() {
  const index = recordingSelect.selectedIndex;
  if (index >= 0) loadRecording(JSON.parse(queryAll("script.recording")[index].textContent));
  const results = queryAll("template.recording")[index]?.content.cloneNode(true) ?? new DocumentFragment();
  attachTableHandlers(results, openRow);
  getById("recording-results").replaceChildren(results);
  showSetting();
  if (recording) player.seek(player.findNextExcerptStart(-1) ?? 0);
}

function restoreSelection() {
  const ordinals = location.hash.slice(1).split(",");
  [recordingSelect, settingSelect].forEach((select, n) => {
    select.selectedIndex = select.options[ordinals[n] - 1]?.index ?? 0;
  });
  showRecording();
}

function openRow(file, passage) {
  if (recordingSelect.value !== file) {
    recordingSelect.value = file;
    showRecording();
  }
  if (passage) showPassage(passage);
  scrollBy(0, getById("timeline").getBoundingClientRect().top - getById("toolbar").offsetHeight - 8);
  (getById("play").disabled ? recordingSelect : getById("play")).focus({ preventScroll: true });
}

function openListeningTest() {
  if (player.isPlaying) player.togglePlayback();
  const names = ["original", ...view.lanes.map((lane) => lane.name)];
  const { excerpts, position } = player;
  const { clips, rate_hz } = recording;
  listeningTest.open({ file: recordingSelect.value, setting: view.setting, names, excerpts, clips, rate_hz }, position);
}

function handleKeyDown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const digit = /^\d$/.test(event.key) ? Number(event.key) : null;
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (getById("listening").open) return void (digit === null || listeningTest.handleDigit(digit));
  if (digit !== null) queryAll("#lanes input")[digit]?.click();
  else if (event.key === " " && !event.target.matches("button, summary")) player.togglePlayback();
  else if (direction && event.target.id !== "pan") seekBy(direction * (event.shiftKey ? view.column_s : 1));
  else if (["+", "=", "-"].includes(event.key)) zoomViewport(event.key === "-" ? 2 : 1 / 2);
  else return;
  event.preventDefault();
}

recordingSelect.onchange = showRecording;
settingSelect.onchange = showSetting;
getById("listen").onclick = openListeningTest;
// After a mouse click, the space key must toggle playback instead of activating that button again.
document.onclick = ({ detail, target }) => detail && !target.closest("dialog") && target.closest("button")?.blur();
attachTableHandlers(document, openRow);
restoreSelection();
addEventListener("hashchange", restoreSelection);
addEventListener("resize", layOutTables);
if (recording) {
  document.onkeydown = handleKeyDown;
  new ResizeObserver(drawTimeline).observe(getById("lanes"));
  matchMedia("print").onchange = drawTimeline;
}
