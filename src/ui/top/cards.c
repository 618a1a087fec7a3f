#include "ui/top/cards.h"

#include <string.h>

#include "ui/term/card_words.h"
#include "ui/top/scene.h"

enum { GAP = 2, BAR_WIDTH = 8, SMALL_BAR_WIDTH = 4, MODEL_MAX_WIDTH = 24, HOLDERS_MIN_WIDTH = 11 };

struct grid {
    int number_width;
    int model_width; /* 0 in the small form, which has only numbers and bars */
    int columns, rows, cell_width;
};

static bool is_withdrawn(const json_t *card)
{
    return json_get_bool(card, "drained") || json_is_string(json_object_get(card, "problem")) ||
           json_array_size(json_object_get(card, "outside"));
}

bool cards_is_free(const json_t *card)
{
    return !is_withdrawn(card) && scene_figure(card, "allocated") <= 0;
}

void cards_add_to_bar(const json_t *scene, const json_t *card, struct projects *projects,
                      struct bar *bar)
{
    bar->total++;
    bar->held += scene_figure(card, "allocated");
    bar->withdrawn += is_withdrawn(card) ? 1 - scene_figure(card, "allocated") : 0;
    size_t i;
    const json_t *holder;
    json_array_foreach(json_object_get(card, "jobs"), i, holder) {
        const json_t *job = scene_find(scene, json_get_int(holder, "id"));
        double share = scene_figure(holder, "share");
        if (job)
            bar_add(bar, projects_number(projects, job), share, share * scene_figure(card, "util"));
    }
}

static void measure_labels(const json_t *cards, struct grid *grid)
{
    size_t i;
    const json_t *json;
    json_array_foreach(cards, i, json) {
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

int cards_draw(const json_t *scene, struct projects *projects, int row, int rows)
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
