#include "ui/top/top.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "model/quotas.h"
#include "ui/top/screen.h"

/* Which cells each list shows at this width, and how wide. */

struct columns {
    enum section section;
    int widths[CELL_COUNT]; /* 0 for one that is left out */
};

enum { GAP = 2, WIDE_SCREEN = 100, ANY_WIDTH = 1000 };
enum { RUNNING = 1 << SECTION_RUNNING, WAITING = 1 << SECTION_WAITING, ENDED = 1 << SECTION_ENDED };
enum { EVERY = RUNNING | WAITING | ENDED };

static const char *const titles[SECTION_COUNT] = { "RUNNING", "WAITING", "ENDED" };

static const struct form {
    const char *heading;
    int sections;
    int least, most; /* its width, if its texts are that wide */
    bool right;
} forms[CELL_COUNT] = {
    [CELL_ID] = { "RUNNING", EVERY, ANY_WIDTH, ANY_WIDTH, true },
    [CELL_NAME] = { "NAME", EVERY, 12, 28, false },
    [CELL_USER] = { "USER", EVERY, 8, 12, false },
    [CELL_PROJECT] = { "PROJECT", EVERY, 8, 14, false },
    [CELL_AGE] = { "FOR", RUNNING | WAITING, ANY_WIDTH, ANY_WIDTH, true },
    [CELL_CPUS] = { "CPUS", RUNNING, ANY_WIDTH, ANY_WIDTH, true },
    [CELL_MEM] = { "MEMORY", RUNNING, ANY_WIDTH, ANY_WIDTH, true },
    [CELL_CARDS] = { "GPU", RUNNING, 10, 20, false },
    [CELL_NOTE] = { "NOTE", RUNNING, 7, ANY_WIDTH, false },
    [CELL_MORE] = { "MORE", WAITING, ANY_WIDTH, ANY_WIDTH, true },
    [CELL_NEEDS] = { "NEEDS", WAITING, 24, 24, false },
    [CELL_START] = { "STARTS", WAITING, ANY_WIDTH, ANY_WIDTH, false },
    [CELL_WHY] = { "WHY", WAITING, 30, ANY_WIDTH, false },
    [CELL_AGO] = { "AGO", ENDED, ANY_WIDTH, ANY_WIDTH, true },
    [CELL_OUTCOME] = { "OUTCOME", ENDED, 20, ANY_WIDTH, false },
};

/* What goes first from a narrow screen. */
static const enum cell dispensable[] = { CELL_NEEDS, CELL_AGE, CELL_PROJECT, CELL_USER, CELL_AGO,
                                         CELL_NOTE,  CELL_MEM, CELL_MORE,    CELL_START };

static bool is_in(enum cell cell, enum section section)
{
    return forms[cell].sections & 1 << section;
}

static int printed_width(const char *text)
{
    AUTO_FREE char *printable = text_printable(text);
    return text_width(printable);
}

static const char *own_user_name(void)
{
    static char *name; /* a look-up may cross the network */
    if (!name) {
        const struct passwd *entry = getpwuid(geteuid());
        name = xstrdup(entry ? entry->pw_name : "");
    }
    return name;
}

/* Whether it would tell the reader nothing. */
static bool is_trivial(enum cell cell, const char *text, const char *me)
{
    return !*text || (cell == CELL_USER && strcmp(text, me) == 0) ||
           (cell == CELL_PROJECT && strcmp(text, DEFAULT_PROJECT) == 0);
}

/* 0 for a column that is not worth its room. */
static int natural_width(const json_t *scene, enum cell cell)
{
    const char *me = own_user_name();
    int width = (int)strlen(forms[cell].heading);
    bool informative = false;
    for (enum section section = 0; section < SECTION_COUNT; section++)
        JSON_FOREACH(job, is_in(cell, section) ? scene_jobs(scene, section) : NULL) {
            AUTO_FREE char *text = cell_text(cell, scene, job);
            width = MAX(width, printed_width(text));
            informative |= !is_trivial(cell, text, me);
        }
    return informative ? MIN(width, forms[cell].most) : 0;
}

static int room_left(const struct columns *plan)
{
    int room = COLS + GAP;
    for (enum cell cell = 0; cell < CELL_COUNT; cell++)
        room -= plan->widths[cell] ? plan->widths[cell] + GAP : 0;
    return room;
}

static void fit(struct columns *plan, const int *natural)
{
    for (enum cell cell = 0; cell < CELL_COUNT; cell++)
        plan->widths[cell] = is_in(cell, plan->section) ? MIN(natural[cell], forms[cell].least) : 0;
    for (size_t i = 0; i < COUNT_OF(dispensable) && room_left(plan) < 0; i++)
        plan->widths[dispensable[i]] = 0;
    /* Reasons need the spare room more than names do, unless there is plenty. */
    bool names_grow = COLS > WIDE_SCREEN || !natural[CELL_WHY];
    for (enum cell cell = names_grow ? CELL_NAME : CELL_AGE; cell < CELL_COUNT; cell++)
        if (plan->widths[cell])
            plan->widths[cell] += MAX(MIN(natural[cell] - plan->widths[cell], room_left(plan)), 0);
}

/* For every section at once, so that what they share lines up. */
static void columns_plan(const json_t *scene, struct columns plans[SECTION_COUNT])
{
    int natural[CELL_COUNT];
    for (enum cell cell = 0; cell < CELL_COUNT; cell++)
        natural[cell] = natural_width(scene, cell);
    for (enum section section = 0; section < SECTION_COUNT; section++) {
        plans[section].section = section;
        fit(&plans[section], natural);
    }
}

static void draw_cell(struct pen *pen, const struct columns *plan, enum cell cell, attr_t style,
                      const char *text)
{
    struct pen field = pen_take(pen, plan->widths[cell]);
    if (forms[cell].right)
        pen_take(&field, MAX(plan->widths[cell] - printed_width(text), 0));
    pen_write(&field, style, "%s", text);
    pen_take(pen, GAP);
}

static void columns_draw_heading(const struct columns *plan, int row)
{
    struct pen pen = pen_on_row(row);
    draw_cell(&pen, plan, CELL_ID, A_BOLD, titles[plan->section]);
    for (enum cell cell = CELL_ID + 1; cell < CELL_COUNT; cell++)
        if (plan->widths[cell])
            draw_cell(&pen, plan, cell, A_DIM, forms[cell].heading);
}

static void columns_draw_job(const struct columns *plan, const json_t *scene, const json_t *job,
                             attr_t colour, bool selected, int row)
{
    attr_t plain = selected ? A_REVERSE : plan->section == SECTION_ENDED ? A_DIM : A_NORMAL;
    struct pen pen = pen_on_row(row), behind = pen;
    if (selected) {
        pen_write(&behind, plain, ">");
        pen_fill(&behind, plain);
    }
    for (enum cell cell = 0; cell < CELL_COUNT; cell++) {
        if (!plan->widths[cell])
            continue;
        AUTO_FREE char *text = cell_text(cell, scene, job);
        bool coloured = !selected && (cell == CELL_ID || cell == CELL_PROJECT);
        draw_cell(&pen, plan, cell, coloured ? colour : plain, text);
    }
}

/* The selection, and the rows that each list gets. */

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
        columns_draw_job(plan, scene, job, screen_colour(projects_number(projects, job)),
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
