fn main() -> std::process::ExitCode {
    sealift::depot_main()
}
