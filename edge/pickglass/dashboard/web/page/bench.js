// The pilling bench screen.
import { nothing } from "./vendor/lit-html.js";

export const bench = () => () => nothing;
