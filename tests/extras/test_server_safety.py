"""What the server refuses. Every file and request here is the test's own."""

import http.client
import json
import re
import shutil

import pytest

from monai_climat.errors import UserError
from monai_climat.limits import MAX_UPLOAD_BYTES
from tests.extras.servers import shared_server
from tests.extras.test_server_answers import KNEE, later_visit

Access = pytest.importorskip("monai_climat_label.access").Access


@pytest.fixture
def server():
    return shared_server()


@pytest.fixture
def knee(server):
    return server.studies / later_visit(server)["image"]


def infer(server, image, params, model="knee_oa", **options):
    data = {"params": params if isinstance(params, str) else json.dumps(params)}
    return server.request("POST", f"/infer/{model}", params={"image": image}, data=data, **options)


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://localhost:1"}, {"Origin": "null"}, {"Host": "other.test"}, {"Sec-Fetch-Site": "cross-site"}],
)
def test_other_origins_are_refused(server, headers):
    for method in ("GET", "OPTIONS", "POST"):
        response = server.request(method, "/info/", headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert server.request("GET", "/info/", headers={"Origin": server.url}).status_code == 200


def test_an_address_beyond_loopback_needs_a_password():
    for password in ("", "short"):
        with pytest.raises(UserError, match="MONAI_CLIMAT_PASSWORD"):
            Access("0.0.0.0", password)  # only the rule; nothing listens
    assert not Access("::1", "").password


def test_nothing_outside_the_folder_is_read(server, knee):
    outside = shutil.copy(knee, server.folder / "outside.png")
    (server.studies / "link.png").symlink_to(outside)
    for image in (str(outside), "../outside.png", "link.png", "link"):
        assert infer(server, image, KNEE).status_code == 403
        assert server.request("GET", "/datastore/image", params={"image": image}).status_code == 403
        assert server.request("GET", "/page/picture", params={"id": image}).status_code == 403
    (server.studies / "link.png").unlink()
    assert infer(server, "-", KNEE | {"image": str(outside)}).status_code == 403
    assert server.request("GET", "/datastore/image?image=visits.csv").status_code == 404
    assert server.request("POST", "/infer/knee_oa?session_id=..").status_code == 404
    assert infer(server, str(knee), KNEE).status_code == 200


def test_uploads_never_escape_replace_or_linger(server, knee):
    def upload(name, content):
        return server.request("PUT", "/datastore/image", params={"image": name}, files={"file": ("a.png", content)})

    assert upload("../escaped", knee.read_bytes()).status_code == 422
    assert not (server.folder / "escaped.png").exists()
    assert "not an image" in upload("notes", b"some text").text
    assert upload("mine", knee.read_bytes()).json() == {"image": "mine.png"}
    assert upload("mine", (server.studies / "chests/0.png").read_bytes()).status_code == 409
    assert server.request("DELETE", "/datastore/image?id=mine.png").status_code == 405
    assert (server.studies / "mine.png").read_bytes() == knee.read_bytes()
    server.request("GET", "/info/")
    assert not list(server.folder.glob("tmp/*/*.png"))


def test_an_upload_over_the_limit_is_refused_before_it_is_read(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    connection.request("PUT", "/datastore/image", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()
    assert server.request("PUT", "/datastore/image", data=iter([b"no length"])).status_code == 411


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (KNEE | {"age": "old"}, "column 'age', value 'old'"),
        (KNEE | {"age": 6100}, "far outside the training range"),
        (KNEE | {"age": [61]}, "'age' must be one number or text"),
        (KNEE | {"sex": "X"}, "does not know this category"),
        (KNEE | {"kl": 7}, "does not know this grade"),
        (KNEE | {"side": "both"}, "side"),
        (KNEE | {"horizon": 9}, "no horizon '9'"),
        (KNEE | {"horizons": [9]}, "cannot answer for"),
        (KNEE | {"horizons": "soon"}, "must be years"),
        ({name: value for name, value in KNEE.items() if name != "bmi"}, "needs bmi"),
        ("{age", "not valid JSON"),
        ('{"age": NaN}', "write null"),
        ("[1]", "must be a JSON object"),
    ],
)
def test_bad_values_get_a_422_that_names_the_cause(server, knee, params, cause):
    response = infer(server, "", params, files={"file": ("knee.png", knee.read_bytes())})
    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "cause"),
    [
        ("POST", "/infer/knee?image=-", {}, 404, "Choose from: knee_oa"),
        ("POST", "/infer/knee_oa", {}, 422, "No study"),
        ("POST", "/infer/knee_oa?image=absent", {}, 404, "'absent' is not in"),
        ("POST", "/infer/chest_report?image=brain", {}, 422, "volume"),
        ("POST", "/infer/chest_report?image=-", {}, 422, "from an image"),
        ("POST", "/infer/chest_report", {"files": {"file": ("a.png", b"text")}}, 422, "not an image"),
        ("POST", "/infer/chest_report?image=chests/0&output=image", {}, 422, "no output"),
        ("POST", "/activelearning/best", {"json": {}}, 404, "uncertainty"),
        ("POST", "/activelearning/uncertainty", {"json": {"model": "x"}}, 422, "Unknown model"),
        ("PUT", "/datastore/label?image=chests/2", {"files": {"label": ("a.txt", "Unchanged.")}}, 422, "comparison"),
        ("PUT", "/datastore/label?image=chests/2", {"files": {"label": ("a.json", "{}")}}, 422, "has no kl"),
        ("PUT", "/datastore/image/info?image=chests/2", {"data": {"info": '{"bmi": -5}'}}, 422, "negative"),
        ("GET", "/page/__init__.py", {}, 404, "no such file"),
        ("GET", "/page/picture?id=../log.txt", {}, 403, "outside"),
        ("GET", "/corrections/table.csv?model=alzheimer", {}, 422, "nothing to download"),
        ("POST", "/train/alzheimer", {"json": {}}, 422, "needs labels for 8 people"),
        ("POST", "/train/alzheimer", {"json": {"max_epoch": 1}}, 422, "Did you mean 'max_epochs'"),
        ("POST", "/train/alzheimer", {"json": {"max_epochs": 0}}, 422, "max_epochs"),
        ("PUT", "/datastore/label?image=brain", {"files": {"label": ("m.nii.gz", b"")}}, 422, "Masks are not trained"),
        (
            "PUT",
            "/datastore/label?image=brain",
            {"files": {"label": ("a.json", '{"diagnosis": 9}')}},
            422,
            "this grade",
        ),
        ("PUT", "/datastore/label?image=brain&tag=..", {"files": {"label": ("a.json", "{}")}}, 422, "'final' only"),
        ("PUT", "/session/?uncompress=true", {"files": {"files": ("a.zip", b"")}}, 422, "not unpacked"),
        ("DELETE", "/model/knee_oa", {}, 404, "Not Found"),
    ],
)
def test_bad_requests_get_a_4xx_that_names_the_cause(server, method, path, options, status, cause):
    response = server.request(method, path, **options)
    assert (response.status_code, cause in response.text) == (status, True), response.text
    assert str(server.folder) not in response.text


def test_values_and_ids_reach_the_client_and_never_the_log(server, knee):
    unusual, wrong = infer(server, str(knee), KNEE | {"age": 123.25}), infer(server, str(knee), KNEE | {"bmi": "7x7"})
    assert "123.25" in unusual.json()["warnings"][0]
    assert "7x7" in wrong.text
    for text in (unusual.json()["warnings"][0], wrong.text):
        assert not re.search(r"row \d|--classes|the input", text)
    label = {"label": ("a.txt", "A quokka-shaped opacity is in the left lung.")}
    assert server.request("PUT", "/datastore/label?image=chests/1", files=label).status_code == 200
    server.request("GET", "/info/")
    assert "POST /infer/{model} 422" in server.log
    assert not [text for text in ("123.25", "7x7", "quokka", "made-up-0") if text in server.log]
