//! A depot behind https: `setup.sh` leaves every client's certificate check on.

use crate::golden::golden_locks;
use crate::pypi::prelude;
use crate::support::{Run, World};

/// Replaces the sandbox's settings, which are for plain http, with those for https.
const SET_UP: &str = r#"eval "$(sealift-depot setup agents --store depot --public-url https://192.0.2.1:8443)""#;

/// Ends TLS on port 8443 with `cert.pem`, and passes the bytes on to the depot.
const FRONT: &str = r#"
import asyncio, ssl
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
async def relay(reader, writer):
    answers, requests = await asyncio.open_connection('192.0.2.1', 8080)
    await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain('cert.pem', 'key.pem')
    await (await asyncio.start_server(relay, '192.0.2.1', 8443, ssl=context)).serve_forever()
asyncio.run(main())
"#;

fn every_ecosystem() -> World {
    let world = golden_locks();
    world.deliver("all.toml --locked --offline");
    world
}

#[test]
fn only_a_plain_http_depot_gets_settings_that_weaken_a_client() {
    let world = every_ecosystem();
    let weakening = |set_up: &str| {
        let script = format!(
            r#"{set_up}
            {{ env; find "$HOME" /etc/apt -type f -exec cat {{}} +; }} |
                grep -iE 'trusted.host|insecure|unsafe|verif|strict.?ssl|unauthori[sz]ed|check.?cert' | sed 's/^ *//' | LC_ALL=C sort -u"#
        );
        world.sandbox(script).ok().stdout
    };
    let gradle = "repository.allowInsecureProtocol = mirror.scheme == 'http'";
    assert_eq!(
        Vec::from_iter(weakening("").lines()),
        [
            "PDM_PYPI_VERIFY_SSL=false",
            "PIP_TRUSTED_HOST=192.0.2.1:8080",
            "YARN_UNSAFE_HTTP_WHITELIST=192.0.2.1",
            "insecure = true",
            gradle,
            "trusted-host = 192.0.2.1:8080",
            "unsafeHttpWhitelist: [\"192.0.2.1\"]",
        ]
    );
    assert_eq!(Vec::from_iter(weakening(SET_UP).lines()), ["insecure = false", gradle, "unsafeHttpWhitelist: []"]);
}

#[test]
fn clients_refuse_an_https_depot_until_they_trust_its_authority() {
    let world = every_ecosystem();
    world.write("front.py", FRONT);
    let certificates = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
        $new -subj /CN=authority -keyout ca-key.pem -out ca.pem -addext keyUsage=keyCertSign
        $new -subj /CN=depot -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
            -addext subjectAltName=IP:192.0.2.1 -addext basicConstraints=CA:false";
    world.sh(certificates).ok();
    let script = format!(
        r#"{}{SET_UP}
        "$PYTHON" front.py 2>/dev/null &
        until curl -s --cacert ca.pem -o /dev/null https://192.0.2.1:8443/; do kill -0 $!; sleep 0.05; done
        ca=$PWD/ca.pem; cd "$HOME"
        # check VARIABLE CLIENT ARGUMENTS...: the variable names the authorities that the client trusts.
        check() {{
            variable=$1; shift
            if "$@" >said 2>&1; then echo "$1 did not check"; fi
            grep -qi certificate said || cat said
            env "$variable=$ca" "$@" >said 2>&1 || cat said
            echo "$variable"
        }}
        check PIP_CERT "$PYTHON" -m pip download --retries 0 --no-deps own
        check npm_config_cafile npm view --fetch-retries=0 own
        check GIT_SSL_CAINFO git ls-remote https://git.example.test/tool.git
        check SSL_CERT_FILE go list -m -versions example.test/Lib"#,
        prelude()
    );
    let passed = world.sandbox(script).ok().stdout;
    assert_eq!(passed, "PIP_CERT\nnpm_config_cafile\nGIT_SSL_CAINFO\nSSL_CERT_FILE\n");
}
