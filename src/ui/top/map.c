/* Draws the machine: what is free, who holds the rest, and whether they use it. */
#include <string.h>

#include "ui/term/card_words.h"
#include "ui/top/bar.h"
#include "ui/top/scene.h"
#include "ui/top/top.h"

/* The cards, in as much detail as there is room for. */

enum { GAP = 2, BAR_WIDTH = 8, SMALL_BAR_WIDTH = 4, MODEL_MAX_WIDTH = 24, HOLDERS_MIN_WIDTH = 11 };

struct grid {
    int number_width;
    int model_width; /* 0 in the small form, which has only numbers and bars */
    int columns, rows, cell_width;
};

/* Whether what is left of it is not to be had. */
static bool is_withdrawn(const json_t *card)
{
    return json_is_object(json_object_get(card, "drain")) ||
           json_is_object(json_object_get(card, "booked")) ||
           json_is_string(json_object_get(card, "problem")) ||
           json_array_size(json_object_get(card, "outside")) ||
           json_member_is(card, "state", "reserved");
}

static bool cards_is_free(const json_t *card)
{
    return json_member_is(card, "state", "free");
}

/* Adds a card's holders to a bar that counts cards. */
static void cards_add_to_bar(const json_t *scene, const json_t *card, struct projects *projects,
                             struct bar *bar)
{
    bar->total++;
    bar->held += scene_figure(card, "allocated");
    bar->withdrawn += is_withdrawn(card) ? 1 - scene_figure(card, "allocated") : 0;
    JSON_FOREACH(holder, json_object_get(card, "jobs")) {
        const json_t *job = scene_find(scene, json_get_int(holder, "id"));
        double share = scene_figure(holder, "share");
        if (job)
            bar_add(bar, projects_number(projects, job), share, share * scene_figure(card, "util"));
    }
}

static void measure_labels(const json_t *cards, struct grid *grid)
{
    JSON_FOREACH(json, cards) {
        AUTO(card_free) struct card card;
        card_from_json(json, &card);
        AUTO_FREE char *model = card_model_text(&card);
        grid->number_width = MAX(grid->number_width, (int)strlen(card_number(&card).text));
        grid->model_width = MAX(grid->model_width, MIN((int)strlen(model), MODEL_MAX_WIDTH));
    }
}

/* As many columns as fit. Returns whether the rows then do. */
static bool arrange(struct grid *grid, int count, int least_width, int rows)
{
    grid->columns = MAX((COLS + GAP) / (least_width + GAP), 1);
    grid->rows = (count + grid->columns - 1) / grid->columns;
    return least_width <= COLS && grid->rows <= rows;
}

static bool plan_grid(const json_t *cards, int rows, struct grid *grid)
{
    enum { ROOMY = 16 };
    int count = (int)json_array_size(cards);
    measure_labels(cards, grid);
    int full = grid->number_width + grid->model_width + BAR_WIDTH + HOLDERS_MIN_WIDTH + 3;
    if (arrange(grid, count, full + ROOMY, rows) || arrange(grid, count, full, rows)) {
        grid->columns = (count + grid->rows - 1) / grid->rows;
        grid->cell_width = (COLS + GAP) / grid->columns - GAP;
        return true;
    }
    grid->model_width = 0;
    grid->cell_width = grid->number_width + 1 + SMALL_BAR_WIDTH;
    return arrange(grid, count, grid->cell_width, rows);
}

static void draw_card(const json_t *scene, const json_t *json, struct projects *projects,
                      const struct grid *grid, struct pen pen)
{
    AUTO(card_free) struct card card;
    card_from_json(json, &card);
    attr_t style = is_withdrawn(json) ? screen_warning() : A_NORMAL;
    pen_write(&pen, style, "%*s%s", grid->number_width, card_number(&card).text,
              is_withdrawn(json) ? "!" : " ");
    if (grid->model_width) {
        AUTO_FREE char *model = card_model_text(&card);
        struct pen label = pen_take(&pen, grid->model_width);
        pen_write(&label, A_DIM, "%s", model);
        pen_take(&pen, 1);
    }
    AUTO(bar_free) struct bar bar = { 0 };
    cards_add_to_bar(scene, json, projects, &bar);
    bar_draw(&bar, projects, pen_take(&pen, BAR_WIDTH));
    AUTO_FREE char *holders = card_holders_text(json);
    pen_write(&pen, cards_is_free(json) ? A_BOLD : style, " %s", holders);
}

/* Returns how many rows it took, from `row` on: none if even the smallest form needs more. */
static int cards_draw(const json_t *scene, struct projects *projects, int row, int rows)
{
    const json_t *cards = json_object_get(scene, "gpus"), *card;
    struct grid grid = { 0 };
    if (!json_array_size(cards) || !plan_grid(cards, rows, &grid))
        return 0;
    size_t i;
    json_array_foreach(cards, i, card) {
        int left = (int)i / grid.rows * (grid.cell_width + GAP);
        draw_card(scene, card, projects, &grid,
                  (struct pen){ row + (int)i % grid.rows, left, left + grid.cell_width });
    }
    return grid.rows;
}

/* The gauges of CPUs, memory and GPUs, and the notes below them. */

enum { LABEL_WIDTH = 7, NAME_MAX_WIDTH = 12, NOTES_MAX = 2 };
enum { BAR_MIN_WIDTH = 8, FREE_WIDTH = 11, FIGURES_WIDTH = 33 };

struct map {
    const json_t *scene;
    struct projects *projects;
    int row, end;
    int name_width; /* of partitions, if they are drawn apart */
};

static struct pen next_row(struct map *map)
{
    return map->row < map->end ? pen_on_row(map->row++) : (struct pen){ 0 };
}

/* Where it can be, a whole number of cells for each core. */
static int gauge_width(const struct map *map, int room)
{
    int width = MAX(room - FIGURES_WIDTH, MIN(room - FREE_WIDTH, BAR_MIN_WIDTH));
    int cores = (int)scene_figure(json_object_get(map->scene, "cpus"), "total");
    return cores > 0 && cores <= width ? width - width % cores : MAX(width, 0);
}

/* Returns a pen for what else there is to say. */
static struct pen draw_gauge(struct map *map, const char *partition, const char *label,
                             const struct bar *bar, const char *free, const char *total)
{
    struct pen pen = next_row(map), name = pen_take(&pen, map->name_width);
    name.end--;
    pen_write(&name, A_NORMAL, "%s", partition);
    pen_write(&pen, A_NORMAL, "%-*s", LABEL_WIDTH, label);
    bar_draw(bar, map->projects, pen_take(&pen, gauge_width(map, COLS - pen.column)));
    pen_write(&pen, A_BOLD, " %5s free", free);
    pen_write(&pen, A_NORMAL, " of %s", total);
    return pen;
}

/* `place` is a partition, or the scene for the whole machine. */
static struct bar resource_bar(const struct map *map, const json_t *place, const char *resource)
{
    const json_t *amount = json_object_get(place, resource);
    const json_t *partition = json_object_get(place, "name");
    struct bar bar = { .total = scene_figure(amount, "total"),
                       .held = scene_figure(amount, "allocated") };
    bar.withdrawn = MAX(bar.total - bar.held - MAX(scene_figure(amount, "free"), 0), 0);
    JSON_FOREACH(job, scene_jobs(map->scene, SECTION_RUNNING))
        if (!partition ||
            json_equal(partition, json_object_get(json_object_get(job, "granted"), "partition")))
            bar_add(&bar, projects_number(map->projects, job), job_holds(job, resource),
                    job_uses(job, resource));
    return bar;
}

static void draw_resource(struct map *map, const json_t *place, const char *resource,
                          const char *label)
{
    AUTO(bar_free) struct bar bar = resource_bar(map, place, resource);
    struct pen pen =
        draw_gauge(map, json_get_string(place, "name") ?: "", label, &bar,
                   format_amount(resource, MAX(bar.total - bar.held - bar.withdrawn, 0)).text,
                   format_amount(resource, bar.total).text);
    if (bar_used(&bar) > 0)
        pen_write(&pen, A_DIM, ", %s in use", format_amount(resource, bar_used(&bar)).text);
}

static void draw_place(struct map *map, const json_t *place)
{
    draw_resource(map, place, "cpus", "CPUs");
    draw_resource(map, place, "mem", "Memory");
}

/* Each partition by itself, if that leaves most of the rows to the rest. */
static void draw_places(struct map *map)
{
    const json_t *partitions = json_object_get(map->scene, "partitions");
    int rows = 2 * (int)json_array_size(partitions);
    if (!rows || rows > (map->end - map->row) / 2) {
        draw_place(map, map->scene);
        return;
    }
    JSON_FOREACH(partition, partitions) {
        int width = (int)strlen(json_get_string(partition, "name") ?: "");
        map->name_width = MAX(map->name_width, MIN(width, NAME_MAX_WIDTH) + 1);
    }
    JSON_FOREACH(partition, partitions)
        draw_place(map, partition);
}

static void draw_card_gauge(struct map *map)
{
    AUTO(bar_free) struct bar bar = { 0 };
    int64_t free = 0, stand_ins = 0;
    JSON_FOREACH(card, json_object_get(map->scene, "gpus")) {
        cards_add_to_bar(map->scene, card, map->projects, &bar);
        free += cards_is_free(card);
        stand_ins += json_get_bool(card, "stand_in");
    }
    if (bar.total == 0)
        return;
    struct pen pen = draw_gauge(map, "", "GPUs", &bar, format_integer(free).text,
                                format_integer((int64_t)bar.total).text);
    if (stand_ins)
        pen_write(&pen, A_DIM, ", %d stand-in%s", (int)stand_ins, plural(stand_ins));
}

static void draw_legend(struct map *map)
{
    AUTO(bar_free) struct bar holders = { 0 };
    JSON_FOREACH(job, scene_jobs(map->scene, SECTION_RUNNING))
        bar_add(&holders, projects_number(map->projects, job), 1, 0);
    if (holders.n_slices)
        bar_draw_legend(&holders, map->projects, next_row(map));
}

int map_note_rows(const json_t *scene)
{
    return MIN((int)json_array_size(json_object_get(scene, "notes")), NOTES_MAX);
}

static void draw_notes(struct map *map, int count)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *note =
            json_to_text(json_array_get(json_object_get(map->scene, "notes"), (size_t)i));
        struct pen pen = next_row(map);
        pen_write(&pen, screen_warning(), "Note: %s", note ?: "");
    }
}

int map_draw(const json_t *scene, struct projects *projects, int row, int rows)
{
    /* Whether bars need letters depends on every project. */
    for (enum section section = 0; section < SECTION_COUNT; section++)
        JSON_FOREACH(job, scene_jobs(scene, section))
            projects_number(projects, job);

    int notes = map_note_rows(scene);
    struct map map = { scene, projects, row, row + rows, 0 };
    draw_places(&map);
    draw_card_gauge(&map);
    map.row += cards_draw(scene, projects, map.row, map.end - map.row - 1 - notes);
    draw_legend(&map);
    draw_notes(&map, notes);
    return map.row - row;
}
