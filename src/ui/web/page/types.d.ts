// What the routes answer, as far as the page reads it. docs/wire.md is the reference.

type Figure = number | null;
type Child = Node | string | false | null | undefined | Child[];

declare const Chart: typeof import("chart.js").Chart;

type Fields = Record<string, string | number | false | undefined>;
interface Place { view: string; argument: string; fields: Fields }
type View = (scene: Scene, place: Place) => Child | Promise<Child>;
interface Row { key: string | number; cells: Child[]; kind?: string }

interface Me { uid: number; user: unknown }
interface Log { path: unknown; problem: string | null; omitted: number; text: unknown }

interface Owner { user: unknown; uid?: number; project: string }
interface Owned extends Owner { id: number; name: unknown }
interface Amount { total: number; allocated: number; free: number }
interface Drain { reason: unknown; since: string | null; until: string | null; booking: string | null }
interface Part { cpus: Amount; mem: Amount; drain: Drain | null }
interface Slot { name: string; kind: string; from: string; until: string | null }
interface Period extends Slot { gpus: number[]; part: string | null; partition: string | null; reason: unknown }
interface Reason { code: string; text: unknown; expected_start?: string; estimated_start?: string }
interface Grant { partition: string | null; cpus?: number[]; gpus: { index: number; share: number; mem: number }[] }

interface Tile extends Owned {
  state: string;
  reason: Reason | null;
  attempt: number;
  preemptions: number;
  over_quota: boolean;
  needs: { cpus: number; mem: number; gpus: number; time_seconds?: number; on?: string; booking?: string };
  needs_text: unknown;
  granted: Grant | null;
  using: { cpus: Figure; mem: Figure; gpu_util: Figure } | null;
  submitted_at: string;
  started_at: string | null;
  ended_at: string | null;
  waited_seconds: Figure;
  run_seconds: Figure;
  limit_seconds: Figure;
  more?: number;
  due_at?: string | null;
  gpus?: number[];
  sweep?: Sweep;
}

interface Sweep { id: number; last_id: number; name: unknown; matched: number; counts: Record<string, number> }
interface Found { total: number; jobs: Tile[] }

interface Card {
  index: number; name: string; mem: Figure; allocated: number; util: Figure; mem_used: Figure;
  state: string; drain: Drain | null; booked: Slot | null; next: Slot | null; reserved_for: Figure; problem: unknown; stand_in: boolean;
  jobs: { id: number; name: unknown; share: number }[]; outside: unknown[];
}

interface Share { quota: Figure; limit: Figure; used: number; borrowed: number; waiting: number; outside: number; fair_share: number }
interface Branch {
  name: string; kind: string; department: string | null;
  budget: { amount: number; per: string; currency: unknown; spent: Figure; left: Figure; exhausted: boolean; renews_at: string } | null;
  cpus: Share; mem: Share; gpus: Share; gpu_models: Record<string, Share>; resources: Record<string, Share>;
}

interface Scene extends Part {
  now: string; host: string; notes: unknown[];
  gpus: Card[]; resources: Record<string, Amount>;
  partitions: (Part & { name: string })[];
  counts: Record<string, number>;
  running: Tile[]; waiting: Tile[]; ended: Tile[]; reservations: Tile[];
  quota: Branch[]; quota_warnings: unknown[]; periods: Period[];
}

interface Totals {
  jobs: number; cost: Figure; wasted_cost: Figure;
  allocated: Record<string, number>; compared: Record<string, number>; efficiency: Record<string, Figure>;
}
interface Report {
  by: string; until: string; currency: unknown; unpriced: unknown[]; omitted: number; total: Totals;
  rows: (Totals & Record<string, unknown> & { job?: Figure; advice?: { text: string } | null })[];
}
interface Curves { allocated: number[]; used: Figure[] }
interface Usage { since: string; step_seconds: number; cpus: Curves; mem: Curves; gpus: Curves; report: Report }
interface Attempt extends Owned {
  granted: Grant | null; started_at: string | null; ended_at: string | null; ended_by?: string | null; state?: string;
}
interface Merged { gpu: Figure; from: string; until: string; runs: number; busy: number; outside: boolean }
interface Timeline extends Usage { attempts: Attempt[]; merged: Merged[] }

interface Job extends Tile {
  tags: unknown[];
  array_id: Figure;
  task: Figure;
  used: Record<string, Figure>;
  advice: { text: string } | null;
  series: Record<string, { step_seconds: number; values: Figure[] } | undefined>;
  attempts: { attempt: number; reason: Reason | null; started_at: string; ended_at: string | null }[];
}
