fn main() -> std::process::ExitCode {
    sealift::builder_main()
}
