#include "ui/top/map.h"

#include <string.h>

#include "ui/top/cards.h"
#include "ui/top/scene.h"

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
    const json_t *amount = json_object_get(place, resource), *job;
    const json_t *partition = json_object_get(place, "name");
    struct bar bar = { .total = scene_figure(amount, "total"),
                       .held = scene_figure(amount, "allocated") };
    size_t i;
    json_array_foreach(scene_jobs(map->scene, SECTION_RUNNING), i, job)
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
    struct pen pen = draw_gauge(map, json_get_string(place, "name") ?: "", label, &bar,
                                format_amount(resource, MAX(bar.total - bar.held, 0)).text,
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
    const json_t *partitions = json_object_get(map->scene, "partitions"), *partition;
    int rows = 2 * (int)json_array_size(partitions);
    if (!rows || rows > (map->end - map->row) / 2) {
        draw_place(map, map->scene);
        return;
    }
    size_t i;
    json_array_foreach(partitions, i, partition) {
        int width = (int)strlen(json_get_string(partition, "name") ?: "");
        map->name_width = MAX(map->name_width, MIN(width, NAME_MAX_WIDTH) + 1);
    }
    json_array_foreach(partitions, i, partition)
        draw_place(map, partition);
}

static void draw_card_gauge(struct map *map)
{
    AUTO(bar_free) struct bar bar = { 0 };
    int64_t free = 0, stand_ins = 0;
    size_t i;
    const json_t *card;
    json_array_foreach(json_object_get(map->scene, "gpus"), i, card) {
        cards_add_to_bar(map->scene, card, map->projects, &bar);
        free += cards_is_free(card);
        stand_ins += json_get_bool(card, "stand_in");
    }
    if (!i)
        return;
    struct pen pen = draw_gauge(map, "", "GPUs", &bar, format_milli(free * 1000).text,
                                format_milli((int64_t)i * 1000).text);
    if (stand_ins)
        pen_write(&pen, A_DIM, ", %d stand-in%s", (int)stand_ins, plural(stand_ins));
}

static void draw_legend(struct map *map)
{
    AUTO(bar_free) struct bar holders = { 0 };
    size_t i;
    const json_t *job;
    json_array_foreach(scene_jobs(map->scene, SECTION_RUNNING), i, job)
        bar_add(&holders, projects_number(map->projects, job), 1, 0);
    if (i)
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
    size_t i;
    const json_t *job;
    for (enum section section = 0; section < SECTION_COUNT; section++)
        json_array_foreach(scene_jobs(scene, section), i, job)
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
