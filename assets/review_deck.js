// The review's deck of rows. It turns to the next row without waiting for the server, and every press names the row
// that was on show. Presses are numbered, and are sent again until the server has answered for them.
// Each answer reorders the queue, so a new hand is taken only once all presses are answered.

const RESEND_MILLISECONDS = 2000;
const DOUBLE_CLICK_MILLISECONDS = 300;
const TYPING_FIELDS = "input:not([type=range], [type=radio], [type=checkbox]), select, textarea";
const CLOSED_MENU = "[role=combobox][aria-expanded=false]"; // It keeps the focus after a choice.
const decks = new WeakMap();

class Deck {
  sender = Math.random().toString(36).slice(2);
  pressCount = 0;
  sendCount = 0;
  unanswered = [];
  turned = []; // The rows of this hand that have had a press.
  heldKeys = []; // Pressed while the next row was still on its way.
  drawn = new Map();
  listening = new AbortController();

  constructor(root) {
    this.root = root;
    const options = { capture: true, signal: this.listening.signal };
    document.addEventListener("keydown", (event) => this.onKey(event), options);
    root.addEventListener("click", (event) => this.onClick(event), options);
    root.addEventListener("submit", (event) => this.onSubmit(event), options);
    window.addEventListener("beforeunload", (event) => this.unanswered.length && event.preventDefault(), options);
  }

  receive(data, setStateValue) {
    const wasReading = this.unanswered.length && this.hand.queue && !this.isWaiting && this.card;
    Object.assign(this, { data, setStateValue });
    this.unanswered = this.unanswered.filter((press) => press.number > (data.answered[this.sender] ?? 0));
    if (!this.unanswered.length) {
      // A key that was meant for a flagged row must not decide one that is not.
      if (this.hand?.is_flagged && !data.is_flagged) this.heldKeys = [];
      // A suggestion does not change under the finger that is about to accept it.
      const cards = data.cards.map((card) => (card.position === wasReading?.position ? wasReading : card));
      Object.assign(this, { hand: { ...data, cards }, turned: [] });
    }
    this.draw();
    while (this.heldKeys.length && !this.isWaiting) this.pressKey(this.heldKeys.shift());
  }

  close() {
    this.listening.abort();
    clearTimeout(this.resend);
  }

  get card() {
    return this.hand.cards.find((card) => !this.turned.includes(card.position));
  }

  // Only the server knows which row follows Undo, Redo or the last card.
  get isWaiting() {
    return this.unanswered.length > 0 && !this.card;
  }

  draw() {
    this.fill(".bar", this.data.bar);
    if (!this.isWaiting) {
      this.fill(".row", this.card?.html ?? "");
      this.position = this.card?.position ?? null;
    }
    this.root.querySelector(".row").inert = this.isWaiting;
    this.root.setAttribute("aria-busy", this.unanswered.length > 0);
  }

  // A part that has not changed keeps its typed text and its scroll position.
  fill(selector, html) {
    if (this.drawn.get(selector) === html) return;
    const part = this.root.querySelector(selector);
    const focusedKey = part.contains(document.activeElement) && document.activeElement.dataset.key;
    part.innerHTML = html;
    this.drawn.set(selector, html);
    if (focusedKey) part.querySelector(`[data-key="${focusedKey}"]`)?.focus();
  }

  onKey(event) {
    const key = event.key?.toUpperCase();
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || !/^[A-Z0-9]$/.test(key)) return;
    if (event.target.matches?.(CLOSED_MENU) && this.button(key)) {
      event.preventDefault();
      event.stopPropagation();
      event.target.blur();
    } else if (event.target.closest?.(TYPING_FIELDS)) return;
    if (this.isWaiting) this.heldKeys.push(key);
    else this.pressKey(key);
  }

  onClick(event) {
    const button = event.target.closest("button[data-action]");
    const isDoubleClick = event.detail > 1 && performance.now() - this.pressedAt < DOUBLE_CLICK_MILLISECONDS;
    if (button && !isDoubleClick) this.press(button.dataset);
  }

  onSubmit(event) {
    event.preventDefault();
    this.press({ action: "relabel", label: event.target.elements.label.value });
  }

  button(key) {
    return this.root.querySelector(`button[data-key="${key}"]`);
  }

  pressKey(key) {
    const button = this.button(key);
    if (button) this.press(button.dataset);
  }

  press({ action, label }) {
    this.pressedAt = performance.now();
    this.unanswered.push({ number: ++this.pressCount, action, position: this.position, label: label ?? null });
    if (action === "undo" || action === "redo") this.turned = this.hand.cards.map((card) => card.position);
    else if (this.hand.queue) this.turned.push(this.position);
    this.draw();
    this.send();
  }

  // Each sending restarts the page's drawing, so a busy server is given longer and longer.
  send(patience = RESEND_MILLISECONDS) {
    clearTimeout(this.resend);
    if (!this.unanswered.length) return;
    const shown = { queue: this.hand.queue, on_show: this.card?.position ?? null };
    const presses = [...this.unanswered];
    this.setStateValue("presses", { sender: this.sender, presses, ...shown, attempt: ++this.sendCount });
    this.resend = setTimeout(() => this.send(2 * patience), patience);
  }
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".deck");
  if (!decks.has(root)) decks.set(root, new Deck(root));
  decks.get(root).receive(data, setStateValue);
  return () => {
    decks.get(root)?.close();
    decks.delete(root);
  };
}
