from asyncua import ua

from edge_diag.publish.opcua.browse_pagination import MAX_CONTINUATION_POINTS


async def browse_first_pages(client, node_count):
    description = ua.BrowseDescription(ua.NodeId("tanks", 2), ua.BrowseDirection.Forward)
    parameters = ua.BrowseParameters(NodesToBrowse=[description] * node_count)
    parameters.RequestedMaxReferencesPerNode = 1
    return await client.uaclient.browse(parameters)


async def browse_next_pages(client, pages, release=False):
    points = [page.ContinuationPoint for page in pages]
    return await client.uaclient.browse_next(ua.BrowseNextParameters(release, points))


def list_statuses(pages):
    return [page.StatusCode.name for page in pages]


async def test_browse_frees_oldest_continuation_points_of_earlier_requests(client):
    abandoned = await browse_first_pages(client, MAX_CONTINUATION_POINTS)
    [latest] = await browse_first_pages(client, 1)
    pages = await browse_next_pages(client, [*abandoned[:2], latest])
    assert list_statuses(pages) == ["BadContinuationPointInvalid", "Good", "Good"]


async def test_browse_never_frees_continuation_points_of_same_request(client):
    *pages, excess = await browse_first_pages(client, MAX_CONTINUATION_POINTS + 1)
    assert excess.StatusCode.name == "BadNoContinuationPoints"
    assert set(list_statuses(await browse_next_pages(client, pages, release=True))) == {"Good"}
    assert list_statuses(await browse_next_pages(client, pages[:1])) == [
        "BadContinuationPointInvalid"
    ]
