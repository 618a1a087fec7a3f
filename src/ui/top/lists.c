#include "ui/top/lists.h"

#include <inttypes.h>

#include "ui/top/columns.h"

static int length_of(const json_t *scene, enum section section)
{
    return (int)json_array_size(scene_jobs(scene, section));
}

/* The place of a section's first job; for SECTION_COUNT, how many there are in all. */
static int start_of(const json_t *scene, enum section section)
{
    int place = 0;
    while (section-- > 0)
        place += length_of(scene, section);
    return place;
}

static int64_t id_at(const json_t *scene, int place)
{
    enum section section = 0;
    for (; section < SECTION_ENDED && place >= length_of(scene, section); section++)
        place -= length_of(scene, section);
    return json_get_int(json_array_get(scene_jobs(scene, section), (size_t)place), "id");
}

void lists_move(struct lists *lists, const json_t *scene, int steps)
{
    int count = start_of(scene, SECTION_COUNT);
    for (int place = 0; place < count; place++)
        if (id_at(scene, place) == lists->selected)
            lists->place = place;
    lists->place = MAX(MIN(lists->place + steps, count - 1), 0);
    lists->selected = id_at(scene, lists->place);
}

/* How many of a section's jobs come after the first `shown` rows. */
static int64_t count_beyond(const json_t *scene, enum section section, int shown)
{
    int64_t count = section == SECTION_RUNNING   ? scene_count_running(scene)
                    : section == SECTION_WAITING ? scene_count_waiting(scene)
                                                 : length_of(scene, section);
    for (int i = 0; i < shown; i++)
        count -= 1 + json_get_int(json_array_get(scene_jobs(scene, section), (size_t)i), "more");
    return MAX(count, 0);
}

/* With its heading, and the row that ends it. */
static int rows_wanted(const json_t *scene, enum section section)
{
    int length = length_of(scene, section);
    return length ? length + 2 : 0;
}

int lists_rows_wanted(const json_t *scene)
{
    return rows_wanted(scene, SECTION_RUNNING) + rows_wanted(scene, SECTION_WAITING);
}

/* Running and waiting jobs share the rows, and ended ones get what is left. The selected job's
 * section is never left out. */
static void share_rows(const json_t *scene, int selected_place, int rows, int *shares)
{
    enum { LEAST = 3 };
    enum section selected = SECTION_ENDED;
    while (selected > 0 && selected_place < start_of(scene, selected))
        selected--;
    int kept = selected == SECTION_ENDED ? MIN(LEAST, rows) : 0, common = rows - kept;
    int fair = common >= 2 * LEAST ? common / 2 : selected == SECTION_RUNNING ? common : 0;
    shares[SECTION_RUNNING] = MIN(rows_wanted(scene, SECTION_RUNNING),
                                  MAX(fair, common - rows_wanted(scene, SECTION_WAITING)));
    common -= shares[SECTION_RUNNING];
    shares[SECTION_WAITING] = MIN(rows_wanted(scene, SECTION_WAITING), common);
    shares[SECTION_ENDED] =
        MIN(rows_wanted(scene, SECTION_ENDED), common - shares[SECTION_WAITING] + kept);
}

/* Returns the first job to show. `selected` may lie outside the section. */
static int scroll_to(int first, int selected, int shown, int length)
{
    if (selected >= 0 && selected < length)
        first = MAX(MIN(first, selected), selected - shown + 1);
    return MAX(MIN(first, length - shown), 0);
}

static void draw_hidden_counts(int above, int64_t below, int row)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (above)
        strbuf_printf(&text, "%d above", above);
    if (below)
        strbuf_printf(&text, "%s%" PRId64 " below", above ? ", " : "", below);
    struct pen pen = pen_on_row(row);
    if (text.length)
        pen_write(&pen, A_DIM, "%9s(%s)", "", text.data);
}

/* The last of its rows parts it from what follows, and counts the jobs that are out of sight. */
static void draw_section(struct lists *lists, const json_t *scene, struct projects *projects,
                         const struct columns *plan, int row, int rows)
{
    enum section section = plan->section;
    int shown = rows - 2, *first = &lists->first[section];
    if (shown <= 0)
        return;
    *first = scroll_to(*first, lists->place - start_of(scene, section), shown,
                       length_of(scene, section));
    columns_draw_heading(plan, row++);
    for (int i = *first; i < *first + shown; i++) {
        const json_t *job = json_array_get(scene_jobs(scene, section), (size_t)i);
        columns_draw_job(plan, scene, job, screen_hue(projects_number(projects, job)),
                         json_get_int(job, "id") == lists->selected, row++);
    }
    draw_hidden_counts(*first, count_beyond(scene, section, *first + shown), row);
}

void lists_draw(struct lists *lists, const json_t *scene, struct projects *projects, int row,
                int rows)
{
    struct columns plans[SECTION_COUNT];
    int shares[SECTION_COUNT];
    columns_plan(scene, plans);
    share_rows(scene, lists->place, MAX(rows, 0), shares);
    for (enum section section = 0; section < SECTION_COUNT; row += shares[section++])
        draw_section(lists, scene, projects, &plans[section], row, shares[section]);
}
