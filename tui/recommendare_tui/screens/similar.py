"""The "More like this" page: the movies that are similar to one or more seed movies."""

from textual.app import ComposeResult
from textual.content import Content

from recommendare.errors import NotReadyError
from recommendare_tui.keys import key
from recommendare_tui.screens.page import SidePage
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.movie_list import ListedMovie
from recommendare_tui.widgets.movie_pane import MoviePane
from recommendare_tui.widgets.picks_list import PicksList, PicksResult, build_picks_result
from recommendare_tui.widgets.row_list import RowList
lazy from recommendare import Recommendare


class SimilarPage(SidePage):
    HELP = (
        "Films like the one chosen. Press {more-like} on another to look for films like both. With a "
        "person chosen, what they have seen is left out and the stars are theirs; otherwise the stars are "
        "the crowd's."
    )
    BINDING_GROUP_TITLE = "More like this"
    BINDINGS = [key("remove", "drop_seed", "drop last", "Drop the film added last", hint=True)]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.seed_movies: list[ListedMovie] = []

    def compose(self) -> ComposeResult:
        yield PicksList()
        yield MoviePane()

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        library, user, options = self.workspace.library, self.workspace.user, self.workspace.options
        self.set_class(user is None, "-no-user")
        if library is None or not self.seed_movies:
            return
        picks = self.query_one(PicksList)
        seed_ids, user_id = [movie.id for movie in self.seed_movies], user.id if user else None
        count, filters, displayed = options.count, options.get_filters(library), picks.items

        def load_similar(core: Recommendare) -> PicksResult | None:
            try:
                similar = core.similar(seed_ids, count, user=user_id, filters=filters)
            except NotReadyError:
                return None
            return build_picks_result(core, user_id, similar, displayed)

        result = await picks.fetch_rows(load_similar)
        picks.border_title = Content("Like " + " + ".join(movie.title for movie in self.seed_movies))
        picks.border_subtitle = Content(str(filters))
        if result is None:
            picks.clear_picks("These will appear here once blend is prepared.")
        else:
            await picks.show_picks(result, query=(library.name, seed_ids, user_id, filters))

    def on_row_list_highlighted(self, event: RowList.Highlighted) -> None:
        self.query_one(MoviePane).show_movie(event.item.movie_id if event.item else None, algorithm="blend")

    def action_drop_seed(self) -> None:
        self.seed_movies = self.seed_movies[:-1]
        if self.seed_movies:
            self.reload()
        else:
            self.action_go_back()
