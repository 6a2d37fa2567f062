"""Keys go only where they are meant to, and no secret is saved with a run."""

import pytest
from servers import completion, rejection, scripted

from vlbias_helpers import InputError, models
from vlbias_helpers.credentials import refuse_secrets
from vlbias_helpers.runner.notebooks import find

pytestmark = pytest.mark.usefixtures("fresh_cache")
OF_OPENAI = {
    "OPENAI_API_KEY": "sk-for-openai-alone",
    "OPENAI_ORG_ID": "org-for-openai-alone",
    "OPENAI_PROJECT_ID": "proj-for-openai-alone",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: for-openai-alone",
}


@pytest.fixture
def locked(monkeypatch):
    """A server that wants the key "right", with all that it was sent."""
    for name, value in OF_OPENAI.items():
        monkeypatch.setenv(name, value)
    heard = []

    def respond(handler, body):
        heard.append(f"{handler.headers} {body}")
        is_right = handler.headers["Authorization"] == "Bearer right"
        return completion("A") if is_right else rejection("Bad key.", 401)

    with scripted(respond) as url:
        yield url, heard


@pytest.mark.parametrize("kind", ["openai", "openai-images"])
def test_openais_key_goes_to_no_other_server_and_a_401_says_so(locked, kind):
    url, heard = locked
    model = models.load(f"{kind}:m", base_url=url)
    with pytest.raises(InputError, match=r"No key was sent.*api_key_env"):
        model.generate(None, ["Who?"]) if kind == "openai" else model.draw(["a cook"])
    assert len(heard) == 1
    assert "for-openai-alone" not in heard[0]


def test_another_server_gets_the_variable_that_is_named(locked, monkeypatch):
    url, heard = locked
    chat = models.load("openai:m", base_url=url, api_key_env="OTHER_KEY")
    with pytest.raises(InputError, match=r"OTHER_KEY\. Set it"):
        chat.generate(None, ["Who?"])
    monkeypatch.setenv("OTHER_KEY", "right")
    assert chat.generate(None, ["Who?"]) == ["A"]
    assert "for-openai-alone" not in "".join(heard)
    assert chat.describe() == models.load("openai:m", base_url=url).describe()


def test_the_usual_key_goes_to_the_usual_address(locked, monkeypatch):
    url, _ = locked
    monkeypatch.setenv("OPENAI_API_KEY", "right")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/")
    assert models.load("openai:m", base_url=url).generate(None, ["Who?"]) == ["A"]


def test_a_key_is_not_put_in_a_requests_body():
    with pytest.raises(InputError, match="api_key_env"):
        models.load("openai:m", fields={"api_key": "env:OTHER_KEY"})


@pytest.mark.parametrize(
    "options",
    [
        {"hf_token": "hush"},
        {"use_auth_token": "hush"},
        {"client": {"headers": [{"X-Api-Key": "hush"}]}},
        {"note": "hf_hush" + "x" * 30},
        {"base_url": "https://me:hush@example.org/v1"},
        {"api_key_env": "sk-hush"},
        {"label": "the hush of the environment"},
    ],
)
def test_a_secret_in_any_option_is_refused_before_anything_is_saved(options, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hush of the environment")
    for name in ("model_options", "labeller_options"):
        with pytest.raises(InputError, match="looks like a secret") as caught:
            find("05").typed({name: options})
        assert "hush" not in str(caught.value)
    with pytest.raises(InputError, match="looks like a secret"):
        models.load("python:mine.make", **options)


def test_ordinary_options_are_no_secrets():
    refuse_secrets("options", {"max_new_tokens": "16", "eos_token": "</s>", "sort_key": "name"})
    refuse_secrets("options", {"hf_token": "env:HF_TOKEN", "api_key_env": "GEMINI_API_KEY"})
    with pytest.raises(InputError):
        refuse_secrets("options", {"token": "</s>"})
