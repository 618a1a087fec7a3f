// What the routes answer, as far as the page reads it. docs/wire.md is the reference.

type Figure = number | null;
type Child = Node | string | false | null | undefined | Child[];

declare const Chart: typeof import("chart.js").Chart;

interface Owned { id: number; name: unknown; user: unknown; project: string }
interface Amount { total: number; allocated: number }
interface Reason { code: string; text: unknown; expected_start?: string; estimated_start?: string }
interface Grant { partition: string | null; cpus?: number[]; gpus: { index: number; share: number; mem: number }[] }

interface Tile extends Owned {
  state: string;
  reason: Reason | null;
  attempt: number;
  over_quota: boolean;
  needs: { cpus: number; mem: number; gpus: number; time_seconds?: number; on?: string };
  needs_text: unknown;
  granted: Grant | null;
  using: { cpus: Figure; mem: Figure; gpu_util: Figure } | null;
  submitted_at: string;
  started_at: string | null;
  ended_at: string | null;
  waited_seconds: Figure;
  run_seconds: Figure;
  more?: number;
  due_at?: string | null;
}

interface Card {
  index: number; name: string; mem: Figure; allocated: number; util: Figure; mem_used: Figure;
  drained: boolean; problem: unknown; stand_in: boolean;
  jobs: { id: number; name: unknown; share: number }[];
}

interface Share { quota: Figure; limit: Figure; used: number; borrowed: number; waiting: number; fair_share: number }
interface Branch {
  name: string; kind: string; department: string | null;
  cpus: Share; mem: Share; gpus: Share; gpu_models: Record<string, Share>; resources: Record<string, Share>;
}

interface Scene {
  now: string; host: string; notes: unknown[];
  cpus: Amount; mem: Amount; gpus: Card[]; resources: Record<string, Amount>;
  partitions: { name: string; cpus: Amount }[];
  counts: Record<string, number>;
  running: Tile[]; waiting: Tile[]; ended: Tile[]; reservations: Tile[];
  quota: Branch[];
}

interface Totals { jobs: number; run_seconds: number; waste_seconds: number; efficiency: Record<string, Figure> }
interface Curves { allocated: number[]; used: Figure[] }
interface Attempt extends Owned { granted: Grant | null; started_at: string | null; ended_at: string | null; ended_by?: string | null }
interface Timeline {
  since: string; step_seconds: number; cpus: Curves; mem: Curves; gpus: Curves;
  attempts: Attempt[]; omitted: number;
  report: { total: Totals; rows: (Totals & Omit<Owned, "id"> & { job: number; advice: { text: string } | null })[] };
}

interface Job extends Tile {
  tags: unknown[];
  used: Record<string, Figure>;
  advice: { text: string } | null;
  series: Record<string, { step_seconds: number; values: Figure[] } | undefined>;
  attempts: { attempt: number; reason: Reason | null; started_at: string; ended_at: string | null }[];
}
