//! The site's own certificate, and a proxy in front.

use std::io::Read;

use crate::docs::top;
use crate::pypi::{prelude, pure};
use crate::support::{DATA, Run, World, eventually, noise};

fn make_certificates(world: &World) {
    let script = "new='openssl req -x509 -newkey rsa:2048 -nodes -days 1'
        $new -subj /CN=authority -keyout ca-key.pem -out ca.pem -addext keyUsage=keyCertSign
        $new -subj /CN=issuer -keyout issuer-key.pem -out issuer.pem -CA ca.pem -CAkey ca-key.pem -addext keyUsage=keyCertSign
        $new -subj /CN=depot -keyout key.pem -out own.pem -CA issuer.pem -CAkey issuer-key.pem \
            -addext subjectAltName=IP:192.0.2.1 -addext basicConstraints=CA:false
        { printf '\\357\\273\\277'; cat own.pem issuer.pem; } | sed 's/$/\\r/' >chain.pem";
    world.sh(script).ok();
}

#[test]
fn pip_installs_over_the_sites_own_certificate() {
    let world = World::new();
    pure(&world, "tool-1.0", &[]);
    world.manifest("[pypi]\nfolders = ['up']");
    world.deliver("--offline");
    make_certificates(&world);
    let script = format!(
        r#"{}ca=$PWD/ca.pem
        sealift-depot serve --store depot --tls-cert chain.pem --tls-key key.pem --listen 192.0.2.1:443 --listen http://192.0.2.1:80 &
        setup=$(curl -fsS --retry 30 --retry-connrefused --retry-delay 1 --cacert "$ca" https://192.0.2.1/agents/setup.sh)
        eval "$setup"; cd "$HOME"; echo "$SEALIFT_URL"
        if pip untrusting install --retries 0 tool >&2; then exit 1; fi
        export PIP_CERT="$ca"; pip trusting install tool >&2
        curl -fsS http://192.0.2.1/agents/llms.txt | grep -c https || true
        curl -si http://192.0.2.1:443/ | head -n 1"#,
        prelude()
    );
    let said = world.sandbox(script).ok().says("listening on https://192.0.2.1:443").stdout;
    assert_eq!(
        said,
        "https://192.0.2.1/agents/\n0\nHTTP/1.1 400 Bad Request (this port speaks TLS, so use https://)\r\n"
    );

    world.sh("openssl pkey -in key.pem -aes128 -passout pass:x -out locked.pem; openssl x509 -in own.pem -outform der -out der").ok();
    for (chain, key, words) in [
        ("chain.pem", "ca-key.pem", "do not work together"),
        ("chain.pem", "locked.pem", "no unencrypted private key"),
        ("der", "key.pem", "not a list of certificates"),
        ("absent", "key.pem", "absent"),
    ] {
        world
            .depot(format!("serve --listen 127.0.0.1:0 --tls-cert {chain} --tls-key {key}"))
            .run()
            .exits(2)
            .says(words);
    }
}

fn clients(world: &World) -> Vec<String> {
    let line = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["client"].as_str().unwrap().to_owned();
    world.read("access").lines().map(line).collect()
}

#[test]
fn behind_the_fleets_nginx_the_log_has_the_real_client() {
    let world = World::of_files();
    world.deliver("");
    let fleet = std::fs::read_to_string(top().join("appliance/fleet/nginx.conf")).unwrap();
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path t;")).concat();
    world.write(
        "nginx.conf",
        format!("user root; daemon off; master_process off; pid pid; events {{}} http {{ {temporary}\n{fleet} }}"),
    );
    let script = r#"ip link set lo up
        for host in 11 12 13; do ip address add 198.51.100.$host/32 dev lo; done
        sed -i 's/listen 8080/listen 127.0.0.1:80/' nginx.conf
        sealift-depot serve --store depot --listen :8080 --trusted-proxy 198.51.100.0/24 --access-log access &
        nginx -p "$PWD" -c nginx.conf -e log &
        ask() { curl -fsS -o /dev/null --retry 30 --retry-all-errors --retry-delay 1 -H 'X-Forwarded-For: 203.0.113.9' "$@"; }
        ask --interface 127.0.0.7 http://127.0.0.1:8080/agents/setup.sh
        ask --interface 127.0.0.8 http://127.0.0.1/agents/setup.sh
        until [ "$(wc -l <access)" = 2 ]; do sleep 0.05; done"#;
    world.command("unshare").args(["-Urnpf", "--kill-child", "--mount-proc", "sh", "-euc", script]).ok();
    assert_eq!(clients(&world), ["127.0.0.7", "127.0.0.8"]);
}

#[test]
fn a_proxys_clients_each_have_their_own_limit_and_cannot_claim_anothers_address() {
    let world = World::of_files();
    world.write("data/large", noise(1, 24 << 20));
    world.deliver("");
    let server = world.serve("--trusted-proxy 127.0.0.1,192.0.2.0/24 --max-client-connections 2 --access-log access");
    let ask =
        |claim: &str| server.ask("GET", &format!("{DATA}/version"), &[&format!("X-Forwarded-For: {claim}")]).status;
    let open = [(); 2].map(|()| {
        let mut stream = server.begin("GET", &format!("{DATA}/large"), &["X-Forwarded-For: 203.0.113.1"]);
        stream.read_exact(&mut [0; 12]).map(|()| stream).unwrap()
    });
    assert_eq!(["203.0.113.1", "203.0.113.2, 203.0.113.1, 192.0.2.5", "203.0.113.1:99"].map(ask), [503; 3]);
    assert_eq!(["203.0.113.1, 203.0.113.2", "[2001:db8::1]:99", "203.0.113.1, <b>"].map(ask), [200; 3]);
    eventually("the log has them", || clients(&world).len() == 5);
    assert_eq!(clients(&world)[2..], ["203.0.113.2", "2001:db8::1", "127.0.0.1"]);
    drop(open);
    eventually("its share is free again", || ask("203.0.113.1") == 200);
    assert!(
        server.ask("GET", "/agents/llms.txt", &["X-Forwarded-Proto: https"]).text().contains("https://depot/agents/")
    );
}
