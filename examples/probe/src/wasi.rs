//! The steps that use WASI, as a component from another toolchain would.

use std::io::Write;

use crab_sdk::{Json, Result, json};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, FutureIncomingResponse, OutgoingRequest};
use wasip2::sockets::network::IpAddressFamily::Ipv4;
use wasip2::sockets::{tcp_create_socket, udp_create_socket};

pub fn fetch_together(paths: &[String]) -> Result<Vec<u16>> {
    let start = |path: &String| {
        let request = OutgoingRequest::new(Fields::new());
        let address = request.set_authority(Some("example.com")).and(request.set_path_with_query(Some(path)));
        address.map_err(|()| "invalid path")?;
        Ok(outgoing_handler::handle(request, None)?)
    };
    let finish = |pending: &FutureIncomingResponse| {
        pending.subscribe().block();
        Ok(pending.get().and_then(Result::ok).ok_or("no response")??.status())
    };
    paths.iter().map(start).collect::<Result<Vec<_>>>()?.iter().map(finish).collect()
}

pub fn look_around() -> Json {
    let _ = writeln!(wasip2::cli::stdout::get_stdout(), "looking around");
    json!({
        "environment": wasip2::cli::environment::get_environment(),
        "arguments": wasip2::cli::environment::get_arguments(),
        "directories": wasip2::filesystem::preopens::get_directories().len(),
        "tcp": tcp_create_socket::create_tcp_socket(Ipv4).is_ok(),
        "udp": udp_create_socket::create_udp_socket(Ipv4).is_ok(),
    })
}
